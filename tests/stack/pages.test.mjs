// Every page, empty and full, wide and light, then narrow and dark. With SCREENSHOTS=folder, each is also saved there.

import axe from "axe-core";
import assert from "node:assert/strict";
import { test } from "node:test";
import { PHONE, signIn, startBrowser } from "./lib/browser.mjs";
import { furnish } from "./lib/furnish.mjs";
import { OWNER, serveWithOwner } from "./lib/serve.mjs";
import { withCleanup } from "./lib/workspace.mjs";

const SETTINGS =
  "profile workspace members agents connections models tools mcp automations env budgets usage record jobs";

/**
 * What is wrong with the page at this address.
 * @param {import("playwright-core").Page} page
 * @param {string} url
 * @param {string} name
 */
async function inspect(page, url, name) {
  const status = (await page.goto(url))?.status() ?? 200;
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
  await page.evaluate(axe.source);
  /** @type {axe.AxeResults} */
  const { violations } = await page.evaluate(`axe.run({ resultTypes: ["violations"], preload: false })`);
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  const problems = serious.map(({ id, nodes }) => `${id} at ${nodes[0].html.slice(0, 150)}`);
  const spills = `[document.documentElement, ...document.querySelectorAll(".scroll, .feed, .bar")].some((part) => part.scrollWidth > part.clientWidth)`;
  if (await page.evaluate(spills)) problems.push("it is wider than the window");
  if (await page.locator("[data-planted], img[src*='evil'], a[href^='javascript']").count())
    problems.push("planted text became markup");
  if (status !== (name.includes("missing") ? 404 : 200)) problems.push(`it answered ${status}`);
  return problems.map((problem) => `${name}: ${problem}`);
}

test("each page is accessible, fits its window, and keeps text as text", (t) =>
  withCleanup(async (defer) => {
    const variables = {
      TRAMA_PRIVATE_HOSTS: "127.0.0.1",
      TRAMA_MODELS: '[{"model": "openai/scripted", "price": {"input": 3, "output": 15}}]',
    };
    const [trama, newPage] = await Promise.all([serveWithOwner(defer, variables), startBrowser(defer)]);
    const screens = {
      desktop: await newPage(),
      phone: await newPage({ viewport: PHONE, colorScheme: "dark", hasTouch: true, isMobile: true }),
    };
    const { workspaceId } = await trama.owner.get("/api/v1/me");
    const [{ id: general }] = (await trama.owner.get("/api/v1/channels")).channels;
    /** @type {(state: string, paths: Record<string, string>, base?: string) => Promise<void>} */
    const tour = (state, paths, base = `/w/${workspaceId}`) =>
      t.test(state, async () => {
        const onEach = Object.entries(screens).map(async ([screen, page]) => {
          const problems = [];
          for (const [name, path] of Object.entries(paths))
            problems.push(...(await inspect(page, trama.url + base + path, `${screen}-${state}-${name}`)));
          return problems;
        });
        assert.deepEqual((await Promise.all(onEach)).flat(), []);
      });

    await tour(
      "outside",
      { login: "/login", setup: "/join#setup=x", forgot: "/login#forgot", invite: "/join#invite=x" },
      "",
    );
    for (const page of Object.values(screens)) await signIn(page, trama.url, OWNER);
    const always = {
      ...Object.fromEntries(["inbox", "docs", "tasks", "runs"].map((name) => [name, `/${name}`])),
      ...Object.fromEntries(SETTINGS.split(" ").map((name) => [`settings-${name}`, `/settings/${name}`])),
      home: "",
      room: `/c/${general}`,
      pins: `/c/${general}?panel=pins`,
      board: "/tasks?as=board",
      search: "/search?q=launch",
    };
    await tour("empty", { ...always, welcome: "/welcome", missing: "/tasks/T-9" });
    const full = await furnish(defer, trama, general);
    await tour("full", { ...always, ...full.paths });
    await tour("planted", await full.plant());
  }));
