// The story against `trama serve`. Needs `cargo build`.

import { test } from "node:test";
import { Client } from "./lib/client.mjs";
import { eventually } from "./lib/eventually.mjs";
import { freeAddress, start } from "./lib/loopback.mjs";
import { startModel } from "./lib/model.mjs";
import { scratchFolder, tramaBinary, withCleanup } from "./lib/workspace.mjs";
import { tellStory } from "./story.mjs";

test("in one process", (t) =>
  withCleanup(async (defer) => {
    const model = await startModel(defer);
    const address = await freeAddress();
    const server = start(defer, tramaBinary, ["serve", "--listen", address, "--data", await scratchFolder(defer)], {
      TRAMA_MODEL: model.id,
      OPENAI_BASE_URL: model.baseUrl,
      OPENAI_API_KEY: model.key,
    });
    await server.ready(`http://${address}/health`);
    const setupToken = await eventually("the set-up link", () => /join#setup=(\S+)/.exec(server.output())?.[1]);

    await tellStory(t, defer, { visitor: new Client((path) => `http://${address}${path}`), setupToken, model });
  }));
