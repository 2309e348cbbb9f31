// The main job from end to end, as two people and an agent do it. It must read the same wherever Trama runs.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { subscribe } from "./lib/doorbell.mjs";
import { eventually } from "./lib/eventually.mjs";
import { start } from "./lib/loopback.mjs";
import { connectByOAuth } from "./lib/oauth.mjs";
import { scratchFolder, tramaBinary } from "./lib/workspace.mjs";
import { teamAtWork } from "./team.mjs";

/** @import { Client } from "./lib/client.mjs" */

const OLGA = { email: "olga@example.com", username: "olga", password: "a long owner password" };
const ANA = { email: "ana@example.com", username: "ana", password: "a long member password" };

/**
 * @param {Client} client
 * @param {string} content
 * @returns {Promise<string>} the run's id
 */
export async function startRun(client, content) {
  const { data } = await client.post(
    `/api/v1/runtime/sessions/${randomUUID()}/commands/start-run`,
    { react: { messages: [{ role: "user", content }] } },
    { status: 202, headers: { "idempotency-key": randomUUID() } },
  );
  return data.targetRunId;
}

/**
 * @param {Client} client
 * @param {string} runId
 */
export async function completedRun(client, runId) {
  const run = await eventually(`run ${runId} to end`, async () => {
    // A run is 404 until a worker starts it.
    const { data } = await client.get(`/api/v1/runtime/runs/${runId}?wait_ms=5000`, { status: [200, 404] });
    return data && !["queued", "running"].includes(data.status) && data;
  });
  assert.equal(run.status, "completed", JSON.stringify(run).slice(0, 1000));
  return run;
}

/**
 * Tells the story as subtests of `t`, and returns the owner's client.
 * @param {import("node:test").TestContext} t
 * @param {import("./lib/workspace.mjs").Defer} defer
 * @param {{ visitor: Client, setupToken: string, model: import("./lib/model.mjs").Model, sentMail: () => Promise<string> } & import("./team.mjs").Host} trama
 *   a new installation
 */
export async function tellStory(t, defer, { visitor, setupToken, model, sentMail, ...host }) {
  const question = "@ana @scout what is left before the release?";
  let olga = visitor;
  let ana = visitor;
  let messagesPath = "";
  let questionId = "";
  let answerRunId = "";
  let since = "";
  /** @type {Awaited<ReturnType<typeof subscribe>>[]} */
  let doorbells = [];

  await t.test("a visitor gets health, the API document, the join page, and errors in both envelopes", async () => {
    await visitor.get("/health");
    await visitor.get("/api/v1/health");
    assert.ok((await visitor.get("/openapi.json")).paths["/api/v1/chat"].post);
    await visitor.get(/\/assets\/\w+\/entrance\.js/.exec(await visitor.get("/join"))?.[0] ?? "/missing");
    assert.ok((await visitor.get("/api/v1/chatter", { status: 404 })).error.code);
    assert.ok((await visitor.get("/api/v1/me", { status: 401 })).error.hint);
    assert.equal((await visitor.post("/api/v1/chat", { message: "hello" }, { status: 401 })).success, false);
  });

  await t.test("only the set-up token makes an owner, and only once", async () => {
    const setUp = (/** @type {object} */ body, /** @type {number} */ status) =>
      visitor.post("/api/v1/auth/setup", body, { status });
    await visitor.post("/api/v1/auth/register", ANA, { status: 403 });
    await setUp({ ...ANA, token: "not the token" }, 403);
    const { data } = await setUp({ ...OLGA, token: setupToken, workspace: "Acme" }, 201);
    assert.equal(data.user.username, "olga");
    await setUp({ ...ANA, token: setupToken }, 409);
  });

  await t.test("the owner signs in and makes a personal token", async () => {
    const { data } = await visitor.post("/api/v1/auth/login", { email: OLGA.email, password: OLGA.password });
    const { token } = await visitor.as(data.accessToken).post("/api/v1/actions/create_connection", {
      name: "story",
      scopes: ["workspace:read", "workspace:write", "workspace:admin"],
    });
    assert.match(token, /^hpt_/);
    olga = visitor.as(token);
    const me = await olga.get("/api/v1/me");
    assert.deepEqual([me.kind, me.userId, me.workspace], ["person", data.user._id, "Acme"]);
  });

  await t.test("an invited person registers, and finds the others in general", async () => {
    const { token } = await olga.post("/api/v1/actions/create_invitation", { role: "member" });
    const { data } = await visitor.post("/api/v1/auth/register", { ...ANA, inviteToken: token }, { status: 201 });
    ana = visitor.as(data.accessToken);

    const { channels } = await ana.get("/api/v1/channels");
    assert.deepEqual(pluck(channels, "name"), ["general"]);
    messagesPath = `/api/v1/channels/${channels[0].id}/messages`;
    const { members } = await ana.get(`/api/v1/channels/${channels[0].id}/members`);
    assert.deepEqual(pluck(members, "mention").sort(), ["@ana", "@olga", "@scout"]);
  });

  await t.test("realtime-js subscribes to her doorbell in both protocol versions", { timeout: 30_000 }, async () => {
    const wake = await ana.get("/api/v1/me/wake");
    doorbells = await Promise.all(["1.0.0", "2.0.0"].map((vsn) => subscribe(defer, wake, vsn)));
    for (const doorbell of doorbells) {
      assert.equal(await doorbell.heartbeat(), "ok");
      assert.deepEqual(doorbell.pings, []);
    }
  });

  await t.test("a mention rings, without content, and waits in her inbox", async () => {
    questionId = (await olga.post(messagesPath, { body: question }, { status: 201 })).id;
    assert.equal(doorbells.length, 2);
    for (const { vsn, pings } of doorbells) {
      const ping = await eventually(`a ping over vsn ${vsn}`, () => pings[0], 10);
      assert.doesNotMatch(JSON.stringify(ping), /release/);
    }
    const { mentions } = await ana.get("/api/v1/me/mentions");
    assert.deepEqual(pluck(mentions, "id"), [questionId]);
    assert.deepEqual([mentions[0].body, mentions[0].reason], [question, "mention"]);
    since = encodeURIComponent(mentions[0].created_at);
  });

  await t.test("a long poll is held until the next mention", async () => {
    const poll = ana.get(`/api/v1/me/mentions?since=${since}&wait_ms=25000`);
    assert.equal(await Promise.race([poll, sleep(1500, "held")]), "held");
    const { id } = await olga.post(messagesPath, { body: "@ana one more thing" }, { status: 201 });
    assert.deepEqual(pluck((await poll).mentions, "id"), [id]);
  });

  await t.test("scout answers once in the thread, with the model's words", async () => {
    const replies = await eventually("scout's answer", async () => {
      const answers = await ana.replies(questionId, "message");
      return answers.length > 0 && answers;
    });
    assert.deepEqual(pluck(replies, "author_kind"), ["agent"]);
    assert.deepEqual(pluck(replies, "body"), model.answersTo(question));
    answerRunId = replies[0].run_id;
  });

  await t.test("the answer's run and its events are readable", async () => {
    await completedRun(olga, answerRunId);
    const milestones = ["run.created", "model.call.started", "model.call.completed", "run.completed"];
    const { data } = await olga.get(`/api/v1/runtime/runs/${answerRunId}/events`);
    assert.deepEqual(
      pluck(data, "type").filter((type) => milestones.includes(type)),
      milestones,
    );
  });

  await t.test("chat answers inline", async () => {
    const message = "Is anybody there?";
    const { data } = await ana.post("/api/v1/chat", { message });
    assert.deepEqual([data.content], model.answersTo(message));
    assert.equal((await ana.get("/api/v1/usage/recent")).data[0]._id, data.runId);
    assert.equal((await ana.get("/api/v1/status")).data.llm.health.defaultProvider, "openai");
    await ana.send("DELETE", `/api/v1/memory/temp/${data.sessionId}`, undefined);
    assert.deepEqual((await ana.get(`/api/v1/chat/${data.sessionId}`)).data, []);
  });

  for (const [size, content] of [
    ["a short message", "Summarise the week."],
    ["a message too large for an item", Array.from({ length: 25_000 }, () => randomUUID()).join("")],
  ]) {
    await t.test(`start-run completes with ${size}`, async () => {
      const run = await completedRun(ana, await startRun(ana, content));
      assert.deepEqual([run.output.content], model.answersTo(content));
    });
  }

  await t.test("a task that one person files is listed for the other", async () => {
    const { id, ref } = await olga.post("/api/v1/tasks", { title: "Write the notes" }, { status: 201 });
    assert.equal(ref, "T-1");
    assert.deepEqual(pluck((await ana.get("/api/v1/tasks")).tasks, "id"), [id]);
  });

  await t.test("assigning it reaches her inbox", async () => {
    await olga.send("PATCH", "/api/v1/tasks/T-1", JSON.stringify({ assignee: "@ana" }));
    const reasons = async () => pluck((await ana.get("/api/v1/me/mentions")).mentions, "reason");
    await eventually("the assignment", async () => (await reasons()).includes("assignment"));
  });

  await t.test("a workflow's gated tool waits for approval, and then files its task once", async () => {
    const stages = [{ id: "file", type: "tool-call", tools: ["create_task"] }];
    await olga.post("/api/v1/workflows", {
      name: "filing",
      variables: { toolParams: { title: "Approved work" } },
      stages,
    });
    await olga.post("/api/v1/actions/set_tool_policy", { toolId: "create_task", approval: "required" });
    const { runId } = (await ana.post("/api/v1/workflows/filing/execute", { context: {} }, { status: 202 })).data;
    const [task] = (await ana.get("/api/v1/runtime/human-tasks")).data;
    assert.equal(
      (await olga.post(`/api/v1/tool-approvals/${task.metadata.invocationId}/approve`, {})).data.status,
      "completed",
    );
    await completedRun(ana, runId);
    assert.equal((await ana.get("/api/v1/tasks?q=Approved")).tasks.length, 1);
    const params = { operation: "length", text: "four" };
    assert.equal((await ana.post("/api/v1/tools/execute", { name: "utility.text", params })).data.codePoints, 4);
    await olga.post("/api/v1/actions/set_tool_policy", { toolId: "create_task", approval: "default" });
  });

  await t.test("a picture is uploaded, posted, and read back byte for byte", async () => {
    const picture = Buffer.from("89504e470d0a1a0a0000000d49484452fffe00", "hex");
    const filesPath = messagesPath.replace(/messages$/, "files");
    const { id } = await olga.send("POST", `${filesPath}?name=chart.png`, picture, { status: 201 });
    await olga.post(messagesPath, { file_ids: [id] }, { status: 201 });
    assert.deepEqual(await ana.get(`${filesPath}/${id}`), picture);
  });

  await t.test("messages and a doc with many words are found by search", async () => {
    assert.deepEqual(pluck((await ana.get("/api/v1/search?q=things+from:olga")).messages, "body"), [
      "@ana one more thing",
    ]);
    const body = Array.from({ length: 2000 }, (_, n) => `word${n}`).join(" ");
    const { id } = await olga.post("/api/v1/docs", { title: "Glossary", body }, { status: 201 });
    assert.deepEqual(pluck((await ana.get("/api/v1/docs?q=word1999")).docs, "id"), [id]);
  });

  await t.test("whoami answers over MCP, without a handshake", async () => {
    const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "whoami", arguments: {} } };
    const { result } = await olga.post("/api/mcp", call);
    assert.equal(result.structuredContent.userId, (await olga.get("/api/v1/me")).userId);
    await visitor.post("/api/mcp", call, { status: 401 });
  });

  await t.test("each route of the API document reaches a function that serves it", async () => {
    const { paths } = await visitor.get("/openapi.json");
    for (const [template, methods] of Object.entries(paths)) {
      for (const method of Object.keys(methods)) {
        const path = template.replace(/\{.+?\}/g, randomUUID());
        const body = await visitor.send(method.toUpperCase(), path, undefined, { status: [200, 400, 401, 404] });
        assert.notEqual(body.error?.message, "No route has this path", `${method} ${template}`);
        assert.ok(!body.message, `${method} ${template} was refused by the gateway`);
      }
    }
  });

  await t.test("an API key chats, and an agent's token answers as the agent", async () => {
    const { data } = await olga.post("/api/v1/auth/api-key", {}, { status: 201 });
    await visitor.post("/api/v1/chat", { message: "By key." }, { headers: { "x-api-key": data.apiKey } });
    const { agentId } = await olga.post("/api/v1/actions/create_agent", { name: "Rex", kind: "external" });
    const { token } = await olga.post("/api/v1/actions/create_agent_token", { agentId });
    const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "whoami" } };
    assert.equal((await visitor.as(token).post("/api/mcp", call)).result.structuredContent.agentName, "Rex");
  });

  await t.test("`trama agent run` wakes on the doorbell, answers, and reports to the ledger", async () => {
    const home = await scratchFolder(defer);
    const env = { PATH: process.env.PATH, HOME: home, TRAMA_URL: visitor.urlOf(""), TRAMA_TOKEN: olga.token };
    const agent = start(defer, tramaBinary, ["agent", "run", "--name", "Echo", "--", "tail", "-n", "1"], env);
    await eventually("the agent", () => agent.output().includes("listening"));
    for (const body of ["@echo once", "@echo twice"]) {
      const { id } = await olga.post(messagesPath, { body }, { status: 201 });
      // Well within the minute after which it would look without a ring.
      const answer = await eventually("its answer", async () => (await ana.replies(id, "message"))[0], 30);
      const { lane, events } = await ana.get(`/api/v1/runs/${answer.run_id}/events`);
      assert.deepEqual([answer.body, lane, events.at(-1).type], [body, "local", "run.completed"]);
    }
    const { members } = await ana.get("/api/v1/actions/list_members");
    assert.deepEqual(pluck(members.slice(1, 2), "online"), [true]);
  });

  await t.test("a connector is granted access by OAuth, and posts a review card that a person decides", async () => {
    const { mcp } = await visitor.get("/api");
    /** @type {typeof fetch} */
    const send = (url, options) => fetch(visitor.urlOf(String(url).slice(new URL(String(url)).origin.length)), options);
    const { client } = await connectByOAuth(mcp, OLGA, send);
    const card = { channelId: messagesPath.split("/")[4], title: "Notes", summary: "Written." };
    const { messageId } = /** @type {any} */ (
      (await client.callTool({ name: "post_report", arguments: card })).structuredContent
    );
    await client.close();
    assert.equal((await ana.post(`/api/v1/messages/${messageId}/decision`, { kind: "approved" })).kind, "approved");
  });

  await t.test("a schedule fans out, outlives its worker while it waits for approval, and files one task", () =>
    teamAtWork(olga, ana, model, host),
  );

  await t.test("a browser's session shows the room, and posts in it", async () => {
    const { data } = await visitor.post("/api/v1/auth/login", OLGA);
    const begun = await fetch(visitor.urlOf("/session"), {
      method: "POST",
      headers: { "x-csrf-token": "none" },
      body: JSON.stringify(data),
    });
    const cookie = begun.headers
      .getSetCookie()
      .map((line) => line.split(";")[0])
      .join("; ");
    const [base, channelId] = [`/w/${(await olga.get("/api/v1/me")).workspaceId}`, messagesPath.split("/")[4]];
    const page = () => visitor.get(`${base}/c/${channelId}`, { headers: { cookie } });
    const headers = { cookie, "x-csrf-token": /data-csrf="(.+?)"/.exec(await page())?.[1] ?? "" };
    await visitor.post(`${base}/do/post_message`, { channelId, body: "From *a page*." }, { headers });
    assert.match(await page(), /From <em>a page<\/em>/);
    await visitor.get(`${base}/settings/jobs`, { headers });
  });

  await t.test("she resets her password by e-mail, which ends her sign-in", async () => {
    await visitor.post("/api/v1/auth/forgot-password", { email: ANA.email });
    const token = await eventually("the e-mail", async () => /join#reset=([\w.-]+)/.exec(await sentMail())?.[1]);
    await visitor.post("/api/v1/auth/reset-password", { token, password: "a brand new password" });
    await ana.get("/api/v1/me", { status: 401 });
  });

  return olga;
}

/**
 * @param {Record<string, any>[]} items
 * @param {string} field
 */
function pluck(items, field) {
  return items.map((item) => item[field]);
}
