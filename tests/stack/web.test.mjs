// The web app as people use it, in Chromium. Needs `cargo build`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { say, sees, signIn, startBrowser, submit } from "./lib/browser.mjs";
import { eventually } from "./lib/eventually.mjs";
import { OWNER, serve, serveWithOwner } from "./lib/serve.mjs";
import { withCleanup } from "./lib/workspace.mjs";

/** @import { Page } from "playwright-core" */

/** @type {(page: Page, name: string) => Promise<void>} */
const follow = (page, name) => page.getByRole("link", { name }).first().click();

test("from the first start to the run console", (t) =>
  withCleanup(async (defer) => {
    const [trama, newPage] = await Promise.all([serve(defer), startBrowser(defer)]);
    const [olga, ana] = [await newPage(), await newPage()];
    trama.model.follow((turns) =>
      turns.some(({ role }) => role === "tool") ? "It is filed." : { name: "create_task", input: { title: "Ship it" } },
    );

    await t.test("the set-up link leads through the welcome", async () => {
      await olga.goto(`${trama.url}/join#setup=${trama.setupToken}`);
      const form = { Workspace: "Acme", Username: "olga", "E-mail": OWNER.email, Password: OWNER.password };
      await submit(olga, form, "Create my workspace");
      await submit(olga, { "What are you working on": "A kite shop" }, "Continue");
      await follow(olga, "Our first idea");
      await sees(olga, "A kite shop");
    });

    await t.test("a second person joins by her link", async () => {
      await follow(olga, "Home");
      await follow(olga, "Invite a teammate");
      await olga.getByRole("button", { name: "Invite someone" }).click();
      await submit(olga, {}, "Make the link");
      await sees(olga, "join#invite=");
      await ana.goto(await olga.locator("#secret-text").innerText());
      await olga.keyboard.press("Escape");
      await submit(
        ana,
        { Username: "ana", "E-mail": "ana@example.com", Password: "her long password" },
        "Create my account",
      );
      await sees(ana, "Hello, ana");
    });

    await t.test("a mention is completed, and reaches her as she watches", async () => {
      await follow(olga, "Tool policy");
      await olga.getByLabel("Approval of create_task").selectOption("required");
      await sees(olga, "Saved");
      await follow(olga, "general");
      await olga.locator(".composer textarea").pressSequentially("Hi @an");
      await olga.getByRole("option", { name: "@ana" }).waitFor();
      await olga.keyboard.press("Tab");
      await olga.keyboard.type("**welcome**");
      await olga.keyboard.press("Enter");
      await follow(ana, "Inbox 1 unread");
      await follow(ana, "olga in #general");
      await ana.locator(".target .mention", { hasText: "@ana" }).waitFor();
      await ana.getByRole("link", { name: "Inbox", exact: true }).waitFor();
    });

    await t.test("a reaction, an edit and a file show on the other side, and spare a draft", async () => {
      await olga.locator(".composer textarea").fill("half a thought");
      await ana.locator(".message").hover();
      await ana.getByRole("button", { name: "React" }).click();
      await ana.getByRole("button", { name: "🎉" }).click();
      await olga.getByRole("button", { name: "🎉 1" }).waitFor();
      assert.equal(await olga.locator(".composer textarea").inputValue(), "half a thought");
      await olga.locator(".message").hover();
      await olga.getByRole("button", { name: "Edit" }).click();
      await submit(olga, { Message$: "Hello again" }, "Save");
      await sees(ana, "Hello again");
      await olga
        .locator("[type=file]")
        .setInputFiles({ name: "plan.txt", mimeType: "text/plain", buffer: Buffer.from("kites") });
      await olga.getByRole("checkbox", { name: "plan.txt" }).waitFor();
      await say(olga, "The plan");
      const href = await ana.getByRole("link", { name: "plan.txt" }).getAttribute("href");
      assert.equal(await ana.evaluate(async (path) => (await fetch(path)).text(), String(href)), "kites");
    });

    await t.test("she asks an agent, an admin approves, and the console shows the run", async () => {
      await say(ana, "@scout file it");
      await follow(olga, "Open the thread");
      await follow(ana, "Open the thread");
      await sees(olga, '"title": "Ship it"');
      await olga.getByRole("button", { name: "Approve", exact: true }).click();
      await sees(ana, "Decided by olga");
      await sees(ana, "It is filed.");
      await follow(ana, "Open the run");
      await ana.getByRole("img", { name: /The path taken: Idle.*HumanReview.*Completed$/ }).waitFor();
      await ana.locator(".fold", { hasText: "create_task" }).click();
      await sees(ana, "T-1");
      await ana.getByRole("button", { name: "Fork", exact: true }).click();
      await submit(ana, {}, "Start the fork");
      await sees(ana, "The run that it came from");
    });

    await t.test("a task is dragged across the board", async () => {
      await follow(ana, "Tasks");
      await follow(ana, "Board");
      await ana.locator(".ticket").dragTo(ana.locator("#column-done"), { sourcePosition: { x: 5, y: 5 } });
      await ana.locator("#column-done .ticket").waitFor();
    });

    await t.test("two who edit one doc lose nothing", async () => {
      for (const page of [olga, ana]) for (const link of ["Docs", "Our first idea", "Edit"]) await follow(page, link);
      await submit(olga, { Text: "Hers" }, "Save");
      await olga.locator(".paper").waitFor();
      await submit(ana, { Text: "Mine" }, "Save");
      await sees(ana, "Someone else saved");
      assert.equal(await ana.getByLabel("What they saved").inputValue(), "Hers");
      await submit(ana, { Text: "Hers and mine" }, "Save");
      await ana.locator(".paper", { hasText: "Hers and mine" }).waitFor();
    });

    await t.test("a page catches up on what it missed while its connection was lost", async () => {
      let isCut = true;
      await ana.routeWebSocket(/./, (socket) => (isCut ? socket.close() : socket.connectToServer()));
      await ana.route(/./, (route) =>
        isCut && route.request().headers()["x-region"] ? route.abort() : route.continue(),
      );
      for (const page of [ana, olga]) await follow(page, "general");
      await say(olga, "Said while you were away");
      await olga.locator(".message", { hasText: "while you were away" }).waitFor();
      assert.equal(await ana.getByText("while you were away").count(), 0);
      isCut = false;
      await sees(ana, "while you were away");
    });

    await t.test("she signs out, and resets her password by e-mail", async () => {
      await follow(ana, "Settings");
      await submit(ana, {}, "Sign out");
      await follow(ana, "Forgot your password?");
      await sees(ana, "Reset your password");
      await submit(ana, { "E-mail": "ana@example.com" }, "Send me a link");
      const mail = async () => (await trama.sentMail()).replace(/=\r?\n/g, "").replaceAll("=3D", "=");
      await ana.goto(await eventually("the e-mail", async () => /http\S+#reset=[\w.-]+/.exec(await mail())?.[0]));
      await submit(ana, { "New password": "another long password" }, "Set my password");
      await sees(ana, "Your password is changed");
      await signIn(ana, trama.url, { email: "ana@example.com", password: "another long password" });
    });
  }));

test("a room's page offers WebMCP tools for that room alone, until it is left", () =>
  withCleanup(async (defer) => {
    const [{ url, owner }, newPage] = await Promise.all([
      serveWithOwner(defer),
      startBrowser(defer, "--enable-features=WebMCP"),
    ]);
    const { channelId } = await owner.post("/api/v1/actions/create_channel", { name: "other" });
    const elsewhere = await owner.post("/api/v1/actions/post_message", { channelId, body: "Not here" });
    const page = await newPage();
    await signIn(page, url, OWNER);
    await follow(page, "general");
    /** @type {() => Promise<string[]>} */
    const names = () =>
      page.evaluate("document.modelContext.getTools().then((tools) => tools.map(({ name }) => name))");
    /** @type {(name: string, input: object) => Promise<any>} */
    const use = async (name, input) =>
      JSON.parse(
        await page.evaluate(`document.modelContext.getTools().then((tools) =>
          document.modelContext.executeTool(tools.find((tool) => tool.name === "${name}"), ${JSON.stringify(input)}))`),
      );

    const { commands } = await owner.get("/api/v1/actions/list_capabilities");
    const promised = commands.flatMap((/** @type {any} */ command) =>
      command.webmcpDisposition === "page_adapter" ? [command.name] : [],
    );
    await eventually("the tools", async () => (await names()).length === promised.length);
    assert.deepEqual((await names()).sort(), promised.sort());
    await use("post_message", { body: "From the browser's agent", channelId });
    await sees(page, "via WebMCP");
    assert.equal((await use("read_channel", {})).messages[0].body, "From the browser's agent");
    assert.match((await use("get_thread", { parentId: elsewhere.id })).error.message, /room in view/);
    await follow(page, "Inbox");
    await sees(page, "Nothing for you yet");
    assert.deepEqual(await names(), []);
  }));

test("a page loses nothing of the person's, and undoes nothing of anyone else's", (t) =>
  withCleanup(async (defer) => {
    const [{ url, owner }, newPage] = await Promise.all([serveWithOwner(defer), startBrowser(defer)]);
    const act = (/** @type {string} */ name, /** @type {object} */ input) =>
      owner.post(`/api/v1/actions/${name}`, input);
    const [page, base] = [await newPage(), `${url}/w/${(await owner.get("/api/v1/me")).workspaceId}`];
    const { channelId } = await act("create_channel", { name: "plans" });
    const bodies = async () =>
      (await owner.get(`/api/v1/channels/${channelId}/messages`)).messages.map((/** @type {any} */ { body }) => body);
    await signIn(page, url, OWNER);

    await t.test("a form sends only what was changed in it", async () => {
      await page.goto(`${base}/c/${channelId}?panel=about`);
      await page.route("**/c/*", (route) => route.abort());
      await act("update_channel", { channelId, visibility: "private" });
      await submit(page, { Topic: "Kites" }, "Save");
      await sees(page, "Saved");
      await page.unrouteAll();
      const { topic, visibility } = await owner.get(`/api/v1/actions/get_channel?channelId=${channelId}`);
      assert.deepEqual([topic, visibility], ["Kites", "private"]);

      const { agentId } = await act("create_agent", { name: "Rex", kind: "hosted", template: "reviewer" });
      const toolsAfter = async (/** @type {Record<string, string>} */ fields) => {
        await page.goto(`${base}/settings/agents?agent=${agentId}`);
        await act("update_agent", { agentId, tools: ["get_doc"] });
        await submit(page, fields, "Save");
        await sees(page, "Saved");
        return (await owner.get(`/api/v1/actions/get_agent?agentId=${agentId}`)).tools;
      };
      assert.deepEqual([await toolsAfter({ Name: "Max" }), await toolsAfter({ Tools: "usual" })], [["get_doc"], null]);
    });

    await t.test("arrow keys change no policy until it is applied", async () => {
      const policy = async () => (await owner.get("/api/v1/tools/create_task")).data.policy;
      await page.goto(`${base}/settings/tools`);
      await page.getByLabel("Approver of create_task").press("ArrowDown");
      await act("set_tool_policy", { toolId: "create_task", approval: "denied" });
      await page.evaluate(`new Promise((drawn) => {
        let regions = 0;
        document.addEventListener("drawn", () => ++regions === 2 && drawn());
        dispatchEvent(new Event("online"));
      })`);
      await submit(page, {}, "Apply");
      await sees(page, "Saved");
      const { approval, approverRole } = await policy();
      assert.deepEqual([approval, approverRole], ["denied", "admin"]);
    });

    await t.test("messages typed faster than they are sent stay apart, and one that fails comes back", async () => {
      await page.goto(`${base}/c/${channelId}`);
      await page.route("**/do/post_message", (route) => setTimeout(() => route.continue(), 200));
      await page.keyboard.type("one\ntwo\nthree\n");
      await eventually("all three", async () => (await bodies()).join() === "one,two,three");
      await page.route("**/do/post_message", (route) => route.abort());
      await page.keyboard.type("four\n");
      await sees(page, "could not be reached");
      await page.unrouteAll();
      await page.reload();
      assert.equal(await page.locator(".composer textarea").inputValue(), "four");
    });

    await t.test("what is being read stays where it is as more comes", async () => {
      const post = async (/** @type {string} */ word, /** @type {number} */ count) => {
        for (let n = 0; n < count; n++) await act("post_message", { channelId, body: `${word} ${n}.` });
        await page.getByText(`${word} ${count - 1}.`).waitFor();
      };
      await post("Old", 60);
      await page.evaluate(`document.querySelector(".feed").scrollTop = -1e6`);
      const place = () => page.getByText("Old 12.").boundingBox();
      const before = await place();
      await post("New", 10);
      assert.ok(Math.abs(Number((await place())?.y) - Number(before?.y)) < 2);
    });
  }));
