// A caller of Trama's HTTP APIs that checks the status of every answer.

import assert from "node:assert/strict";

/** @typedef {{ status?: number | number[], headers?: Record<string, string> }} Options */

export class Client {
  /**
   * @param {(path: string) => string} urlOf
   * @param {string} [token]
   */
  constructor(urlOf, token) {
    this.urlOf = urlOf;
    this.token = token;
  }

  /** @param {string} token */
  as(token) {
    return new Client(this.urlOf, token);
  }

  /**
   * @param {string} path
   * @param {Options} [options]
   */
  get(path, options) {
    return this.send("GET", path, undefined, options);
  }

  /**
   * @param {string} path
   * @param {object} body
   * @param {Options} [options]
   */
  post(path, body, options) {
    return this.send("POST", path, JSON.stringify(body), options);
  }

  /**
   * @param {string} messageId
   * @param {string} kind
   * @returns {Promise<any[]>}
   */
  async replies(messageId, kind) {
    const { replies } = await this.get(`/api/v1/threads/${messageId}`);
    return replies.filter((/** @type {any} */ reply) => reply.kind === kind);
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {string | Buffer<ArrayBuffer> | undefined} body
   * @param {Options} [options]
   * @returns {Promise<any>} the body: parsed if it is JSON, and bytes if it is a file
   */
  async send(method, path, body, { status = 200, headers } = {}) {
    const response = await fetch(this.urlOf(path), {
      method,
      body,
      headers: {
        ...(typeof body === "string" && { "content-type": "application/json" }),
        ...(this.token && { authorization: `Bearer ${this.token}` }),
        ...headers,
      },
      signal: AbortSignal.timeout(40_000),
    });
    const bytes = Buffer.from(await response.arrayBuffer());
    const text = bytes.toString();
    assert.ok([status].flat().includes(response.status), `${method} ${path}: ${response.status} ${text.slice(0, 500)}`);
    if (response.headers.has("content-disposition")) return bytes;
    return response.headers.get("content-type")?.includes("json") ? JSON.parse(text) : text;
  }
}
