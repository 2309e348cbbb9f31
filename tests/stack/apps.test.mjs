// An app from the asking to its second address, in Chromium and a real sandbox. Needs `cargo build` and bubblewrap.

import assert from "node:assert/strict";
import { test } from "node:test";
import { say, sees, signIn, startBrowser, submit } from "./lib/browser.mjs";
import { inspect } from "./lib/inspect.mjs";
import { OWNER, serveWithOwner } from "./lib/serve.mjs";
import { withCleanup } from "./lib/workspace.mjs";

const PAGE = `<title>Counter</title><button>Count</button><p id="count"></p><script src="/count.js"></script>`;
const SCRIPT = `const show = () => (count.textContent = "At " + (localStorage.n ?? 0) + document.cookie);
document.querySelector("button").onclick = () => ((localStorage.n = +(localStorage.n ?? 0) + 1), show());
show();`;

test("an app is built, previewed, published and moved", (t) =>
  withCleanup(async (defer) => {
    const [trama, newPage] = await Promise.all([serveWithOwner(defer), startBrowser(defer)]);
    const [olga, stranger] = [await newPage(), await newPage()];
    const at = (/** @type {string} */ address) => trama.url.replace("127.0.0.1", `${address}.localhost`);
    const save = { name: "save_app", input: { title: "Counter", folder: "app", summary: "<i data-planted>" } };
    const plans = {
      build: [
        { name: "write_file", input: { path: "app/index.html", content: PAGE } },
        { name: "write_file", input: { path: "app/count.js", content: SCRIPT } },
        save,
      ],
      revise: [
        { name: "open_app", input: { title: "Counter", folder: "app" } },
        { name: "shell", input: { command: "sed -i s/At/Now/ app/count.js" } },
        save,
      ],
    };
    trama.model.follow((turns) => {
      const results = turns.filter(({ role }) => role === "tool");
      const plan = turns.findLast(({ role }) => role === "user")?.content.includes("build") ? "build" : "revise";
      return plans[plan][results.length] ?? `[Try it](${JSON.parse(results[2].content).previewUrl})`;
    });
    /** @param {string} name */
    async function preview(name) {
      const [tab] = await Promise.all([olga.context().waitForEvent("page"), olga.getByRole("link", { name }).click()]);
      await tab.getByRole("button", { name: "Count" }).waitFor();
      return tab;
    }

    await t.test("she turns Zero to one on, and asks twice", async () => {
      await signIn(olga, trama.url, OWNER);
      await olga.goto(`${olga.url().split("/").slice(0, 5).join("/")}/settings/workspace`);
      await olga.getByLabel("Zero to one").check();
      await submit(olga, {}, "Save");
      await sees(olga, "Saved");
      await olga.getByRole("link", { name: "general" }).first().click();
      for (const [n, words] of ["build a counter", "say Now"].entries()) {
        await say(olga, `@scout ${words}`);
        await olga.getByText("1 reply").nth(n).waitFor();
      }
      await olga.getByRole("link", { name: "Apps" }).click();
      await olga.getByRole("link", { name: "Counter 2 versions" }).click();
      await sees(olga, "What is new");
      assert.deepEqual(await inspect(olga, olga.url(), "app"), []);
    });

    await t.test("each version's preview is private, and restarts afresh", async () => {
      const first = await preview("Preview version 1");
      await first.getByRole("button").click();
      await first.getByText("At 1", { exact: true }).waitFor();
      await sees(await preview("Preview version 2"), "Now 0");
      assert.equal((await stranger.goto(first.url()))?.status(), 404);
      const restarted = olga.waitForResponse(/restart_native/);
      await submit(olga, {}, "Restart previews");
      await restarted;
      await sees(await preview("Preview version 1"), "At 0");
    });

    await t.test("the kept version is published, and then moved", async () => {
      await submit(olga, {}, "Keep version 1");
      await sees(olga, "Kept");
      await submit(olga, { Address: "counter" }, "Publish version 1");
      await sees(olga, at("counter"));
      await stranger.goto(at("counter"));
      await sees(stranger, "At 0");
      await submit(olga, { Address: "tally" }, "Move");
      await sees(olga, at("tally"));
      assert.equal((await stranger.goto(at("counter")))?.status(), 404);
      await olga.goto(at("tally"));
      assert.equal(await olga.locator("#count").innerText(), "At 0", "it sees none of the product's cookies");
    });
  }));
