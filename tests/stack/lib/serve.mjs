// `trama serve` on a new data folder. Needs `cargo build`.

import { readFile, readdir } from "node:fs/promises";
import { join } from "node:path";
import { Client } from "./client.mjs";
import { eventually } from "./eventually.mjs";
import { freeAddress, start } from "./loopback.mjs";
import { startModel } from "./model.mjs";
import { scratchFolder, tramaBinary } from "./workspace.mjs";

/**
 * @param {import("./workspace.mjs").Defer} defer
 * @param {NodeJS.ProcessEnv} [variables]
 */
export async function serve(defer, variables) {
  const [model, address, data] = await Promise.all([startModel(defer), freeAddress(), scratchFolder(defer)]);
  const server = start(defer, tramaBinary, ["serve", "--listen", address, "--data", data], {
    TRAMA_MODEL: model.id,
    OPENAI_BASE_URL: model.baseUrl,
    OPENAI_API_KEY: model.key,
    ...variables,
  });
  const url = `http://${address}`;
  await server.ready(`${url}/health`);
  return {
    url,
    model,
    output: server.output,
    visitor: new Client((path) => url + path),
    setupToken: await eventually("the set-up link", () => /join#setup=(\S+)/.exec(server.output())?.[1]),
    async sentMail() {
      const letters = await readdir(join(data, "mail"));
      return (await Promise.all(letters.map((name) => readFile(join(data, "mail", name), "utf8")))).join("\n");
    },
  };
}
