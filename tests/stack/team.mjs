// The part of the story in which hosted agents work by themselves.

import assert from "node:assert/strict";
import { eventually } from "./lib/eventually.mjs";

/** @import { Client } from "./lib/client.mjs" */
/** @import { Model, Turn } from "./lib/model.mjs" */
/** @typedef {{ sweep: () => Promise<void>, killWorker: () => Promise<void> }} Host */

/** @param {Turn[]} messages */
function play(messages) {
  const is = (/** @type {string} */ handle) => messages[0].content.includes(`(@${handle})`);
  const result = messages.find(({ role }) => role === "tool")?.content;
  const assignments = [
    { agent: "filer", task: "File the audit." },
    { agent: "scout", task: "Look around." },
  ];
  if (is("lead")) return result ? "Both are done." : { name: "delegate", input: { plan: "Two parts.", assignments } };
  if (is("filer")) return result ? "Filed." : { name: "create_task", input: { title: "Nightly audit" } };
}

/**
 * @param {Client} admin
 * @param {Client} member
 * @param {Model} model
 * @param {Host} host
 */
export async function teamAtWork(admin, member, model, host) {
  const act = (/** @type {string} */ name, /** @type {object} */ input) => admin.post(`/api/v1/actions/${name}`, input);
  const { channelId } = await act("create_channel", { name: "audits" });
  const room = `/api/v1/channels/${channelId}`;
  await act("create_agent", { name: "Lead", kind: "hosted", template: "manager" });
  await act("create_agent", { name: "Filer", kind: "hosted", tools: ["create_task"] });
  await act("set_tool_policy", { toolId: "create_task", approval: "required", approverRole: "admin" });
  await act("set_channel_budget", { channelId, monthlyCredits: 100 });
  model.follow(play);
  const soon = new Date(Date.now() + 62_000);
  const trigger = { kind: "schedule", cron: `${soon.getUTCMinutes()} ${soon.getUTCHours()} * * *` };
  await act("save_automation", { channelId, name: "Nightly", trigger, agentId: "lead", prompt: "Audit." });

  const firings = async () => (await admin.get(`${room}/automations`)).automations[0].runs;
  const fired = () => host.sweep().then(async () => (await firings())[0]);
  const { message_id: thread } = await eventually("the schedule", fired, 150);
  const card = await eventually("the approval", async () => (await member.replies(thread, "approval"))[0]);
  const graph = async () => (await member.replies(thread, "plan"))[0].runGraph;
  const statuses = async () => (await graph()).specialists.map((/** @type {any} */ run) => run.status).join();
  await eventually("the other specialist", async () => (await statuses()) === "waiting_human,completed");
  await host.killWorker();

  const { taskId, subjectHash, revision, input } = card.approval;
  assert.deepEqual(input, { title: "Nightly audit" });
  const path = `/api/v1/runtime/runs/${card.run_id}/human-tasks/${taskId}/decision`;
  const decision = { decision: "approved", expectedRevision: revision, expectedSubjectHash: subjectHash };
  const headers = { "idempotency-key": "yes" };
  await member.post(path, decision, { headers, status: 403 });
  await admin.post(path, decision, { headers });
  const answered = () => host.sweep().then(async () => (await member.replies(thread, "message"))[0]);
  assert.equal((await eventually("the manager's answer", answered, 150)).body, "Both are done.");

  assert.equal((await member.get("/api/v1/tasks?q=Nightly")).tasks.length, 1);
  assert.deepEqual(
    (await firings()).map((/** @type {any} */ run) => run.status),
    ["completed"],
  );
  // Five calls of 100 tokens, at a credit for 10,000.
  const { spentCredits, reservedCredits } = await member.get(`${room}/budget`);
  assert.deepEqual([spentCredits, reservedCredits], [0.05, 0]);
}
