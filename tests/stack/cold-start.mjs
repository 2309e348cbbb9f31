// Times each Lambda binary from exec to its first reply, which needs a call to AWS over TLS. Needs `sam build`.
// Usage: node tests/stack/cold-start.mjs [STARTS]

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { binaryOf, coldStarter, firstEvents } from "./lib/lambda.mjs";
import { withCleanup } from "./lib/workspace.mjs";

const starts = Number(process.argv[2] ?? 50);
assert.ok(Number.isInteger(starts) && starts > 0, "STARTS must be a positive whole number");
// These only warm the page cache and Node's side of the exchange.
const DISCARDED = 10;

await withCleanup(async (defer) => {
  const coldStart = await coldStarter(defer);
  console.log("| Function | Binary, MB | min, ms | p50, ms | p90, ms | Call over TLS |\n|---|---|---|---|---|---|");
  for (const [name, event] of Object.entries(firstEvents)) {
    const runs = [];
    while (runs.length < DISCARDED + starts) runs.push(await coldStart(name, event));
    for (const { calls, body } of runs) assert.equal(calls.length, 1, `${name} called [${calls}], and said ${body}`);

    const times = runs.slice(DISCARDED).map((run) => run.milliseconds);
    times.sort((a, b) => a - b);
    const quantiles = [0, 0.5, 0.9].map((share) => times[Math.floor(share * times.length)]);
    const figures = [statSync(binaryOf(name)).size / 1e6, ...quantiles].map((figure) => figure.toFixed(1));
    console.log(`| ${[name.toLowerCase(), ...figures, runs[0].calls].join(" | ")} |`);
  }
});
