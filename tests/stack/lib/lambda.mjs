// Starts a built binary as Lambda would, gives it one event, and times its reply. The AWS that it reaches, over
// TLS, is empty, so an HTTP function reads once to check its caller's token and answers 401.

import { execFileSync } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { join } from "node:path";
import { awsEnvironment, listen, start } from "./loopback.mjs";
import { samBuild, sampleEvent, scratchFolder, withCleanup } from "./workspace.mjs";

/** @import { Defer } from "./workspace.mjs" */

const OS_ROOTS = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

// A token spells 24 secret bytes and three ids. One that does not is refused without a read.
const authorization = `Bearer hpt_${randomBytes(24 + 3 * 16).toString("base64url")}`;

/**
 * @param {string} path
 * @param {object} [body] makes it a POST
 */
async function httpEvent(path, body) {
  const event = await sampleEvent("http-api");
  event.rawPath = event.requestContext.http.path = path;
  event.headers.authorization = authorization;
  if (body) {
    event.requestContext.http.method = "POST";
    event.body = JSON.stringify(body);
    event.headers["content-length"] = String(event.body.length);
  }
  return event;
}

/**
 * @param {string} credential
 * @param {string} [streamed] a message to send to `/chat/stream`
 */
export async function chatEvent(credential, streamed) {
  const event = await sampleEvent("rest-api");
  event.headers.authorization = credential;
  event.multiValueHeaders.authorization = [credential];
  if (streamed) {
    event.path = "/api/v1/chat/stream";
    event.body = JSON.stringify({ message: streamed });
  }
  return event;
}

/** For each function, an event that makes it call AWS. */
export const firstEvents = {
  Auth: await httpEvent("/api/v1/me"),
  Channels: await httpEvent("/api/v1/channels"),
  Tasks: await httpEvent("/api/v1/tasks"),
  Runtime: await httpEvent(`/api/v1/runtime/runs/${randomUUID()}`),
  Mcp: await httpEvent("/api/mcp", { jsonrpc: "2.0", id: 1, method: "tools/list" }),
  Web: await httpEvent(`/unsubscribe/${randomUUID()}`, {}),
  Chat: await chatEvent(authorization),
  Wake: await sampleEvent("websocket-message"),
  Worker: await sampleEvent("sqs-job"),
};

/** @param {string} name */
export const binaryOf = (name) => join(samBuild, `${name}Function/bootstrap`);

/**
 * Makes a certificate for 127.0.0.1, and a file of the OS's roots and its issuer. Parsing all those roots is part
 * of a real cold start.
 * @param {string} folder
 */
function makeCertificate(folder) {
  /** @type {(name: string, args: string) => void} */
  const issue = (name, args) => {
    const common = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=${name}`;
    const command = `${common} -keyout ${name}.key -out ${name}.pem -addext ${args}`;
    execFileSync("openssl", command.split(" "), { cwd: folder, stdio: "pipe" });
  };
  issue("ca", "keyUsage=keyCertSign");
  issue("aws", "subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -CA ca.pem -CAkey ca.key");

  const osRoots = OS_ROOTS.find(existsSync);
  if (!osRoots) throw new Error(`no root certificates at ${OS_ROOTS.join(" or ")}`);
  const read = (/** @type {string} */ name) => readFileSync(join(folder, name), "utf8");
  const roots = join(folder, "roots.pem");
  writeFileSync(roots, `${readFileSync(osRoots, "utf8")}\n${read("ca.pem")}`);
  return { roots, key: read("aws.key"), cert: read("aws.pem") };
}

/**
 * The Runtime API, for one invocation.
 * @param {Defer} defer
 * @param {object} event
 * @param {(soFar: string) => void} [watch] is shown the reply as it grows
 */
async function offer(defer, event, watch) {
  const server = createServer();
  const id = randomUUID();
  let offered = false;
  /** @type {Promise<{ body: string, streamed: boolean, at: number }>} */
  const reply = new Promise((resolve, reject) => {
    server.on("request", async (request, response) => {
      if (request.method === "GET") {
        if (offered) return;
        offered = true;
        response.writeHead(200, {
          "lambda-runtime-aws-request-id": id,
          "lambda-runtime-deadline-ms": Date.now() + 29_000,
          "lambda-runtime-invoked-function-arn": "arn:aws:lambda:us-east-1:123456789012:function:trama",
        });
        return response.end(JSON.stringify(event));
      }
      let body = "";
      for await (const chunk of request.setEncoding("utf8")) {
        body += chunk;
        watch?.(body);
      }
      const streamed = request.headers["lambda-runtime-function-response-mode"] === "streaming";
      if (request.url?.endsWith(`/${id}/response`)) resolve({ body, streamed, at: performance.now() });
      else reject(new Error(`${request.url}: ${body}`));
      response.writeHead(202).end();
    });
  });
  return { address: await listen(defer, server), reply };
}

const RUNTIME = {
  AWS_LAMBDA_FUNCTION_NAME: "trama",
  AWS_LAMBDA_FUNCTION_MEMORY_SIZE: "512",
  AWS_LAMBDA_FUNCTION_VERSION: "$LATEST",
};

/**
 * Starts a new process for a function of the template, and gives it an event.
 * @param {string} name
 * @param {NodeJS.ProcessEnv} env
 * @param {object} event
 * @param {(soFar: string) => void} [watch]
 */
export const invoke = (name, env, event, watch) =>
  withCleanup(async (defer) => {
    const { address, reply } = await offer(defer, event, watch);
    const mode = name === "Chat" && { TRAMA_RESPONSE_MODE: "stream" };
    const began = performance.now();
    const lambda = start(defer, binaryOf(name), [], { ...env, ...RUNTIME, ...mode, AWS_LAMBDA_RUNTIME_API: address });
    const answer = await Promise.race([reply, lambda.ended.then(() => undefined)]);
    if (!answer) throw new Error(`${name} ended without a reply: ${lambda.output()}`);
    return { ...answer, milliseconds: answer.at - began };
  });

/**
 * Returns a function that starts a new process for a function of the template and gives it an event.
 * @param {Defer} defer
 */
export async function coldStarter(defer) {
  const { roots, ...certificate } = makeCertificate(await scratchFolder(defer));
  /** @type {string[]} */
  const calls = [];
  const aws = createTlsServer(certificate, (request, response) => {
    // The WebSocket management API is the one that names no target.
    calls.push(String(request.headers["x-amz-target"] ?? "PostToConnection").replace(/.*\./, ""));
    request.resume().on("end", () => response.setHeader("content-type", "application/x-amz-json-1.0").end("{}"));
  });
  const endpoint = `https://${await listen(defer, aws)}`;
  const env = {
    ...awsEnvironment(endpoint),
    SSL_CERT_FILE: roots,
    AWS_LAMBDA_HTTP_IGNORE_STAGE_IN_PATH: "true",
    TRAMA_TABLE: "table",
    TRAMA_BUCKET: "bucket",
    TRAMA_JOBS_QUEUE_URL: `${endpoint}/jobs`,
    TRAMA_RUNS_QUEUE_URL: `${endpoint}/runs`,
    TRAMA_SECRET: randomBytes(32).toString("hex"),
    TRAMA_PUBLIC_URL: endpoint,
    TRAMA_WAKE_URL: endpoint.replace("https", "wss"),
    TRAMA_WAKE_ENDPOINT: `${endpoint}/websocket`,
  };

  return async (/** @type {string} */ name, /** @type {object} */ event) => ({
    ...(await invoke(name, env, event)),
    calls: calls.splice(0),
  });
}
