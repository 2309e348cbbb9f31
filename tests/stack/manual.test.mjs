// The manual's examples, run as they are written, against `trama serve`. Needs `cargo build`, curl and jq.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { eventually } from "./lib/eventually.mjs";
import { listen } from "./lib/loopback.mjs";
import { serveWithOwner } from "./lib/serve.mjs";
import { root, scratchFolder, tramaBinary, withCleanup } from "./lib/workspace.mjs";

/** Each page's fenced blocks that are a command or an input, in order. */
const examples = Object.fromEntries(
  ["README.md", ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`)].map((path) => {
    const blocks = readFileSync(join(root, path), "utf8").matchAll(/^```(?:sh|js|json|yaml|markdown)\n(.*?)^```/gms);
    return [path.replace(/^docs\/|\.md$/g, ""), [...blocks].map(([, text]) => text)];
  }),
);

/** By page, the blocks that are not run here. */
const NOT_RUN = {
  "They build, test or deploy, as CI does": {
    README: [0, 2],
    deploying: [0, 1, 2],
    performance: [0, 1, 2],
    sandbox: [0],
  },
  "The story does the same, with the same client": { api: [0] },
  "They are answers or a synopsis": { api: [1], configuration: [0] },
  "They need another program, or a server of someone else's": { "connect-your-agent": [0, 1], mcp: [1, 2] },
  "The suite runs the command, with data of its own": { moving: [0, 1], operating: [0] },
};

test("the manual's examples work", (t) =>
  withCleanup(async (defer) => {
    const used = new Set();
    const example = (/** @type {string} */ page, number = 0) => {
      used.add(`${page} ${number}`);
      return examples[page][number];
    };
    const found = { Heading: "Rust", AbstractText: "A language.", AbstractURL: "https://example.com/rust" };
    const engine = createServer((_, response) => response.end(JSON.stringify(found)));
    const { url, owner, model } = await serveWithOwner(defer, {
      WEB_SEARCH_PROVIDER: "duckduckgo",
      WEB_SEARCH_DUCKDUCKGO_ENDPOINT: `http://${await listen(defer, engine)}`,
      TRAMA_MODELS: example("models").split("'")[1],
    });
    const [cwd, { channels }] = await Promise.all([scratchFolder(defer), owner.get("/api/v1/channels")]);
    const env = {
      PATH: `${dirname(tramaBinary)}:${process.env.PATH}`,
      HOME: cwd,
      URL: url,
      TOKEN: owner.token,
      TRAMA_URL: url,
      TRAMA_TOKEN: owner.token,
      ROOM: channels[0].id,
    };
    /** Leaves out what waits for a person, or for ever. */
    async function run(/** @type {string} */ script, variables = {}) {
      const lines = script.replaceAll("http://127.0.0.1:8787", url).replace(/^(trama login|claude|.*--follow).*/gm, "");
      const options = { cwd, env: { ...env, ...variables }, timeout: 30_000 };
      return (await promisify(execFile)("bash", ["--norc", "-euo", "pipefail", "-c", lines], options)).stdout;
    }
    const post = async (/** @type {string} */ path, /** @type {string} */ json, options = {}) =>
      owner.post(`/api/v1/${path}`, JSON.parse(json), { status: [200, 201, 202], ...options });

    assert.deepEqual([(await run(example("README", 1))).trim()], model.answersTo("capital of France"));
    await writeFile(join(cwd, "plan.pdf"), "%PDF-1.7");
    assert.match(await run(example("README", 1).split("\n")[0] + "\n" + example("workspace")), /"url"/);
    await post("actions/create_agent", '{"name": "Ana", "kind": "external"}');
    assert.match(await run(example("cli")), /T-1/);
    assert.match(await run(example("authentication")), /"token": "hpt_/);
    assert.match(await run(example("chat")), /"type":"done"/);
    assert.match(await run(example("mcp")), /"isError":false/);
    assert.match(await run(example("tools")), /A language/);
    assert.ok((await owner.get("/api/v1/models/default-fast")).success);
    assert.equal((await post("actions/create_agent", example("agents"))).handle, "reviewer");
    assert.ok((await post(`channels/${env.ROOM}/automations`, example("agents", 1))).next_run_at);

    await writeFile(join(cwd, "triage.yaml"), example("workflows"));
    model.follow(([system]) => `Told: ${system.content}`);
    assert.match(await run(example("workflows", 1)), /Told: Sum up Rust from: .*A language/);
    const skill = await post("skills/install", JSON.stringify({ source: "inline", content: example("workflows", 2) }));
    assert.ok(skill.data.contentHash);

    await post("actions/set_tool_policy", '{"toolId": "create_task", "approval": "required"}');
    const filing = { name: "create_task", input: { title: "Renew the certificate" } };
    let calls = 0;
    // The first call is the reasoning's, and the second the answer.
    model.follow(() => (++calls === 2 ? filing : undefined));
    const headers = { "idempotency-key": "k" };
    await post("runtime/sessions/s/commands/start-run", example("runs"), { headers });
    const task = await eventually("a human task", async () => (await owner.get("/api/v1/runtime/human-tasks")).data[0]);
    const decision = example("runs", 1).replace("sha256:…", task.subjectHash);
    assert.match(await run(decision, { RUN: task.runId, TASK: task.taskId }), /"success":true/);

    await t.test("every other example is accounted for", () => {
      for (const [page, numbers] of Object.values(NOT_RUN).flatMap(Object.entries))
        for (const number of numbers) assert.ok(example(page, number), `${page} has no example ${number}`);
      const all = Object.entries(examples).flatMap(([page, blocks]) => blocks.map((_, number) => `${page} ${number}`));
      assert.deepEqual(
        all.filter((name) => !used.has(name)),
        [],
      );
    });
  }));
