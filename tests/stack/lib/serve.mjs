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
  const url = `http://${address}`;
  const launch = async () => {
    const env = {
      TRAMA_MODEL: model.id,
      GITHUB_API_URL: "http://127.0.0.1:1",
      OPENAI_BASE_URL: model.baseUrl,
      OPENAI_API_KEY: model.key,
      ...variables,
    };
    const started = start(defer, tramaBinary, ["serve", "--listen", address, "--data", data], env);
    await started.ready(`${url}/health`);
    return started;
  };
  let server = await launch();
  return {
    url,
    model,
    output: () => server.output(),
    /** Here the worker is the whole server. */
    async killWorker() {
      process.kill(server.pid, "SIGKILL");
      await server.ended;
      server = await launch();
    },
    // The server sweeps by itself.
    sweep: async () => {},
    visitor: new Client((path) => url + path),
    setupToken: await eventually("the set-up link", () => /join#setup=(\S+)/.exec(server.output())?.[1]),
    async sentMail() {
      const letters = await readdir(join(data, "mail"));
      return (await Promise.all(letters.map((name) => readFile(join(data, "mail", name), "utf8")))).join("\n");
    },
  };
}

export const OWNER = { email: "olga@example.com", password: "a long owner password" };

/**
 * The same, set up, with its owner signed in.
 * @param {import("./workspace.mjs").Defer} defer
 * @param {NodeJS.ProcessEnv} [variables]
 */
export async function serveWithOwner(defer, variables) {
  const trama = await serve(defer, { TRAMA_RATE_LIMIT: "off", ...variables });
  const form = { ...OWNER, username: "olga", token: trama.setupToken };
  const { data } = await trama.visitor.post("/api/v1/auth/setup", form, { status: 201 });
  return { ...trama, owner: trama.visitor.as(data.accessToken) };
}
