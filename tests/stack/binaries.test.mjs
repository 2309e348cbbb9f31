// What the binaries do on Lambda and never on ministack: speak TLS, and stream. Needs `sam build`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { coldStarter, firstEvents } from "./lib/lambda.mjs";
import { withCleanup } from "./lib/workspace.mjs";

test("under the Runtime API", { timeout: 60_000 }, (t) =>
  withCleanup(async (defer) => {
    const coldStart = await coldStarter(defer);

    for (const [name, event] of Object.entries(firstEvents)) {
      await t.test(`${name} replies after one call to AWS over TLS`, async () => {
        const { calls, body, streamed } = await coldStart(name, event);
        assert.equal(calls.length, 1, `called [${calls}], and said ${body}`);
        assert.equal(streamed, name === "Chat");
      });
    }

    await t.test("chat streams in API Gateway's format, with a body even when it refuses", async () => {
      const { body } = await coldStart("Chat", firstEvents.Chat);
      const [head, content] = body.split("\0".repeat(8)).map((part) => JSON.parse(part));
      assert.equal(head.statusCode, 401);
      assert.equal(head.headers["content-type"], "application/json");
      assert.equal(content.error.code, "AUTH_TOKEN_INVALID");
    });
  }),
);
