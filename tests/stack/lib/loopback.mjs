// Servers on 127.0.0.1: in this process, or as children of it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { eventually } from "./eventually.mjs";
import { withCleanup } from "./workspace.mjs";

/** @import { Defer } from "./workspace.mjs" */

/**
 * Listens on a free port, and returns `127.0.0.1:port`.
 * @param {Defer} defer
 * @param {import("node:net").Server & { closeAllConnections?: () => void }} server
 */
export async function listen(defer, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  defer(() => {
    server.close();
    server.closeAllConnections?.();
  });
  return `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

/** An address for a child that cannot pick its own port. */
export const freeAddress = () => withCleanup((defer) => listen(defer, createServer()));

/**
 * The whole environment of an AWS tool under test, so that no real profile or endpoint can reach it.
 * @param {string} endpoint
 */
export function awsEnvironment(endpoint) {
  return {
    PATH: process.env.PATH,
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: "us-east-1",
    AWS_DEFAULT_REGION: "us-east-1",
    AWS_ACCESS_KEY_ID: "test",
    AWS_SECRET_ACCESS_KEY: "test",
    AWS_CONFIG_FILE: "/dev/null",
    AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
    AWS_EC2_METADATA_DISABLED: "true",
    SAM_CLI_TELEMETRY: "0",
  };
}

/**
 * Starts a program, and ends it at clean-up.
 * @param {Defer} defer
 * @param {string} program
 * @param {string[]} args
 * @param {NodeJS.ProcessEnv} env
 */
export function start(defer, program, args, env) {
  const child = spawn(program, args, { env, stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  let running = true;
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const ended = once(child, "exit")
    .catch((error) => (output += error.message))
    .finally(() => (running = false));
  defer(async () => {
    child.kill("SIGTERM");
    const impatience = setTimeout(() => child.kill("SIGKILL"), 10_000);
    await ended;
    clearTimeout(impatience);
  });

  return {
    pid: Number(child.pid),
    ended,
    output: () => output,
    /** @param {string} url answers 200 once the program is ready */
    ready: (url) =>
      eventually(`${program} to answer`, async () => {
        if (!running) throw new Error(`${program} ended: ${output}`);
        const response = await fetch(url).catch(() => undefined);
        return response?.ok;
      }),
  };
}
