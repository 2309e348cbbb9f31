// Every page, empty and full, wide and light, then narrow and dark.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PHONE, signIn, startBrowser } from "./lib/browser.mjs";
import { furnish } from "./lib/furnish.mjs";
import { inspect } from "./lib/inspect.mjs";
import { OWNER, serveWithOwner } from "./lib/serve.mjs";
import { withCleanup } from "./lib/workspace.mjs";

const SETTINGS =
  "profile workspace members agents connections models tools mcp automations env budgets usage record jobs";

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
