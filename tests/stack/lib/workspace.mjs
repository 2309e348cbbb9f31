// Where things are: in the checkout, in what was built from it, and in scratch space.

import { mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

/**
 * Takes what must be undone when a suite ends.
 * @typedef {(undo: () => unknown) => void} Defer
 */

export const root = fileURLToPath(new URL("../../..", import.meta.url));
export const samBuild = join(root, ".aws-sam/build");
export const tramaBinary = resolve(root, process.env.CARGO_TARGET_DIR ?? "target", "debug/trama");

/** @param {string} name a file in `events/`, without its extension */
export async function sampleEvent(name) {
  return JSON.parse(await readFile(join(root, "events", `${name}.json`), "utf8"));
}

/** @param {Defer} defer */
export async function scratchFolder(defer) {
  const folder = await mkdtemp(join(tmpdir(), "trama-stack-"));
  defer(() => rm(folder, { recursive: true, force: true }));
  return folder;
}

/**
 * Runs `work`, then undoes what it deferred, last first, whether or not it failed.
 * @template T
 * @param {(defer: Defer) => Promise<T>} work
 */
export async function withCleanup(work) {
  /** @type {(() => unknown)[]} */
  const undos = [];
  try {
    return await work((undo) => undos.unshift(undo));
  } finally {
    for (const undo of undos) await undo();
  }
}
