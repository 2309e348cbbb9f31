// The Rust suite, with the Lambda binaries on ministack as its deployment, and their roles enforced. Needs `sam build`.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { openLane } from "../lib/lane.mjs";
import { startModel } from "../lib/model.mjs";
import { root, withCleanup } from "../lib/workspace.mjs";

const LANES = 2;
/** Fewer means that tests have begun to skip themselves. */
const AT_LEAST = 200;

/** Tests, by the starts of their names, that cannot hold here. One that reaches into its server says so by itself. */
const LEFT_OUT = {
  "They start servers of their own": ["crashes::", "operating::", "process::", "properties::", "simulation::"],
  "The emulator cannot stream": [
    "chat::other_sessions_do_not_wait",
    "memory::a_session_that_is_deleted_during_a_turn",
    "streaming::a_turn_whose_client_leaves",
    "streaming::deltas_arrive_as_they_are_made",
  ],
  "Apps have a domain of their own, which the emulator lacks": [
    "artifacts::a_preview_is_for",
    "artifacts::deleting_an_app",
    "artifacts::moving_is_atomic",
    "artifacts::the_kept_version",
  ],
  "The emulator answers OPTIONS itself": ["discovery::a_page_of_any_origin"],
  "API Gateway changes the request, as docs/compatibility.md says": [
    "bad_input::a_bad_body_is_refused",
    "files::no_file_is_served_as_a_page",
    "models::models_are_found_by_name_or_alias",
  ],
  "They expect one machine's keys, sender or sandbox": [
    "artifacts::without_a_sandbox",
    "hosting::mail::an_invitation_goes_once",
    "providers::each_provider_streams",
  ],
  "They wait out a real pause, which the story does once": [
    "discovery::the_manifest_says_how_to_call",
    "remote_agents::a_url_that_fails",
    "workspaces::a_repeated_delete",
    "workspaces::deleting_a_workspace",
  ],
};

test("the suite, on Lambdas", (t) =>
  withCleanup(async (defer) => {
    const [model, deployed] = [await startModel(defer), new Set()];
    const open = () => openLane(defer, model, (name) => deployed.add(name));
    const lanes = await Promise.all(Array.from({ length: LANES }, open));
    const skips = Object.values(LEFT_OUT).flatMap((names) => names.flatMap((name) => ["--skip", name]));
    const { stdout } = await promisify(execFile)(
      "cargo",
      ["test", "--locked", "--workspace", "--test", "suite", "--", `--test-threads=${LANES}`, ...skips],
      {
        cwd: root,
        env: { ...process.env, RUST_BACKTRACE: "0", TRAMA_TEST_STACKS: lanes.map(({ url }) => url).join(" ") },
        maxBuffer: 1 << 26,
      },
    ).catch((error) => error);
    assert.match(stdout, /^test result:/m);

    const passed = [...stdout.matchAll(/^test (\S+) \.\.\. ok$/gm)].filter(([, name]) => deployed.has(name));
    const ended = [...stdout.matchAll(/^---- \S+ stdout ----$.*?(?=^---- |^failures:)/gms)].map(([report]) => report);
    const failures = ended.filter((report) => !report.includes("only in process: "));
    t.diagnostic(
      `${passed.length} passed on the Lambdas; ${ended.length - failures.length} need their server in process`,
    );
    assert.ok(failures.length === 0, failures.join(""));
    assert.equal(ended.length, Number(/(\d+) failed/.exec(stdout.slice(stdout.lastIndexOf("test result:")))?.[1]));
    assert.ok(passed.length >= AT_LEAST);

    // A denied ping or queue message is only logged.
    const log = (await Promise.all(lanes.map(({ stack }) => stack.functionLog()))).flat();
    assert.deepEqual(
      log.filter((line) => /AccessDenied|not authorized|a ping was lost|could not queue|panicked/.test(line)),
      [],
    );
  }));
