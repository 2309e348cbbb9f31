import { setTimeout as sleep } from "node:timers/promises";

/**
 * Repeats `probe` until it gives something truthy, and returns that. A probe that throws ends the wait.
 * @template T
 * @param {string} what
 * @param {() => T | Promise<T>} probe
 * @returns {Promise<Exclude<T, false | null | undefined>>}
 */
export async function eventually(what, probe, seconds = 30) {
  const deadline = Date.now() + seconds * 1000;
  do {
    const found = await probe();
    if (found) return /** @type {any} */ (found);
    await sleep(200);
  } while (Date.now() < deadline);
  throw new Error(`waited ${seconds} s for ${what}`);
}
