// An OpenAI-compatible server whose answer proves which question reached it.

import { createHash } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { listen } from "./loopback.mjs";

/** @param {string} question */
function answerTo(question) {
  return `Read ${question.length} characters, digest ${createHash("sha256").update(question).digest("hex")}.`;
}

/** @typedef {{ role: string, content: string }} Turn */
/** @typedef {(messages: Turn[]) => string | { name: string, input: object } | undefined} Script */
/** @typedef {Awaited<ReturnType<typeof startModel>>} Model */

/** @param {import("./workspace.mjs").Defer} defer */
export async function startModel(defer) {
  const name = "scripted";
  const key = "key-of-the-scripted-model";
  /** @type {string[]} */
  const questions = [];
  /** @type {Promise<unknown> | undefined} */
  let gate;
  /** @type {Script} */
  let script = () => undefined;

  const server = createServer(async (request, response) => {
    const reply = (/** @type {number} */ status, /** @type {object} */ body) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    if (request.url === "/v1/models") return reply(200, { data: [] });
    if (request.url !== "/v1/chat/completions") return reply(404, { error: { message: "no such path" } });
    if (request.headers.authorization !== `Bearer ${key}`) return reply(401, { error: { message: "wrong key" } });

    const body = /** @type {{ model: string, messages: Turn[] }} */ (await json(request));
    const question = body.messages.findLast((message) => message.role === "user")?.content;
    if (body.model !== name || !question) return reply(400, { error: { message: "wrong model, or no user turn" } });

    questions.push(question);
    const send = (/** @type {object} */ choice) => response.write(`data: ${JSON.stringify({ choices: [choice] })}\n\n`);
    const answer = script(body.messages) ?? answerTo(question);
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (typeof answer === "string") {
      send({ delta: { content: answer.slice(0, 4) } });
      await gate;
      send({ delta: { content: answer.slice(4) }, finish_reason: "stop" });
    } else {
      const call = { index: 0, id: "call", function: { name: answer.name, arguments: JSON.stringify(answer.input) } };
      send({ delta: { tool_calls: [call] }, finish_reason: "tool_calls" });
    }
    response.write(`data: ${JSON.stringify({ choices: [], usage: { prompt_tokens: 90, completion_tokens: 10 } })}\n\n`);
    response.end("data: [DONE]\n\n");
  });

  return {
    id: `openai/${name}`,
    key,
    /** @param {Promise<unknown>} opened Until then, an answer stops after its first word. */
    stallUntil: (opened) => void (gate = opened),
    /** @param {Script} next What it leaves undefined gets the usual answer. Each answer takes 100 tokens. */
    follow: (next) => void (script = next),
    baseUrl: `http://${await listen(defer, server)}/v1`,
    /**
     * What the model answered, once for each time that it was asked something containing `text`.
     * @param {string} text
     */
    answersTo: (text) => questions.filter((question) => question.includes(text)).map(answerTo),
  };
}
