// `trama agent run` offers its command a page's WebMCP tools, in a real browser. Needs Chromium.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { eventually } from "./lib/eventually.mjs";
import { listen, start } from "./lib/loopback.mjs";
import { serveWithOwner } from "./lib/serve.mjs";
import { scratchFolder, tramaBinary, withCleanup } from "./lib/workspace.mjs";

const PAGE = `<script>
  for (const [name, readOnlyHint] of [["stock", true], ["order", false], ["unnamed", true]]) {
    const execute = ({ item }) => ({ name, item });
    document.modelContext.registerTool({ name, description: "A tool.", annotations: { readOnlyHint }, execute });
  }
</script>`;

test("a command gets the read tools that its owner named, and no others", () =>
  withCleanup(async (defer) => {
    const [{ url, owner }, home] = await Promise.all([serveWithOwner(defer), scratchFolder(defer)]);
    const site = await listen(
      defer,
      createServer((_, response) => response.setHeader("content-type", "text/html").end(PAGE)),
    );
    // Chromium's sandbox does not start as root, which CI often is.
    const browser = join(home, "browser");
    await writeFile(
      browser,
      '#!/bin/sh\nexec chromium --no-sandbox --host-resolver-rules="MAP * ~NOTFOUND, EXCLUDE 127.0.0.1" "$@"\n',
      { mode: 0o700 },
    );
    const script = `grep -o '"name":"[a-z]*"'; for tool in stock order unnamed; do "$0" agent page-tool $tool '{"item": "tea"}' || echo no $tool; done`;
    const options = [
      "--name",
      "rex",
      "--browser",
      browser,
      "--webmcp-url",
      `http://${site}`,
      "--webmcp-tool",
      "stock,order",
    ];
    const env = { PATH: process.env.PATH, HOME: home, TRAMA_URL: url, TRAMA_TOKEN: owner.token };
    const agent = start(defer, tramaBinary, ["agent", "run", ...options, "--", "sh", "-c", script, tramaBinary], env);
    await eventually("the agent", () => agent.output().includes("listening"));

    const [{ id: room }] = (await owner.get("/api/v1/channels")).channels;
    const { id } = await owner.post(`/api/v1/channels/${room}/messages`, { body: "@rex any tea?" }, { status: 201 });
    const answer = await eventually("its answer", async () => (await owner.replies(id, "message"))[0]);
    assert.deepEqual(
      answer.body.split("\n"),
      ['"name":"stock"', '{"name":"stock","item":"tea"}', "no order", "no unnamed"],
      agent.output(),
    );
  }));
