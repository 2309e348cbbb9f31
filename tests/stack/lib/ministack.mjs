// Deploys the output of `sam build` to a fresh ministack, which enforces the template's IAM policies.

import { CloudFormation } from "@aws-sdk/client-cloudformation";
import { CloudWatchLogs } from "@aws-sdk/client-cloudwatch-logs";
import { IAM } from "@aws-sdk/client-iam";
import { Lambda } from "@aws-sdk/client-lambda";
import { S3 } from "@aws-sdk/client-s3";
import { SecretsManager } from "@aws-sdk/client-secrets-manager";
import { SESv2 } from "@aws-sdk/client-sesv2";
import { SQS } from "@aws-sdk/client-sqs";
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { request as httpRequest } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import { awsEnvironment, freeAddress, start } from "./loopback.mjs";
import { root, sampleEvent, scratchFolder, tramaBinary } from "./workspace.mjs";

/** @import { Defer } from "./workspace.mjs" */

const SENDER = "trama@example.com";

/**
 * The processes below one, on Linux.
 * @param {number} pid
 * @returns {number[]}
 */
function descendants(pid) {
  const ofThread = (/** @type {string} */ id) => readFileSync(`/proc/${pid}/task/${id}/children`, "utf8").match(/\d+/g);
  const children = readdirSync(`/proc/${pid}/task`).flatMap((id) => ofThread(id) ?? []);
  return children.map(Number).flatMap((child) => [child, ...descendants(child)]);
}

/** @param {Defer} defer */
async function startMinistack(defer) {
  const address = await freeAddress();
  const endpoint = `http://${address}`;
  const scratch = await scratchFolder(defer);
  const env = { ...awsEnvironment(endpoint), HOME: scratch, TMPDIR: scratch };
  const server = start(defer, process.env.MINISTACK ?? "ministack", [], {
    ...env,
    AUTH: "true",
    BIND_HOST: "127.0.0.1",
    MINISTACK_HOST: "127.0.0.1",
    GATEWAY_PORT: address.split(":")[1],
    // No other listeners, and no containers even where Docker runs.
    SFTP_ENABLED: "0",
    IOT_MTLS_ENABLED: "0",
    DOCKER_HOST: `unix://${join(scratch, "absent")}`,
  });
  await server.ready(`${endpoint}/_ministack/health`);

  const config = {
    endpoint,
    region: env.AWS_REGION,
    credentials: { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY },
  };
  return {
    address,
    pid: server.pid,
    trama: (/** @type {string[]} */ ...args) => promisify(execFile)(tramaBinary, args, { env }),
    /** Runs `./deploy` with these answers. `sam build` has been run already, and would need the real home folder. */
    async guidedDeploy(/** @type {string[]} */ answers, /** @type {string[]} */ parameters) {
      await writeFile(join(scratch, "sam"), '#!/bin/sh\n[ "$1" = build ] || PATH=${PATH#*:} exec sam "$@"\n', {
        mode: 0o755,
      });
      const running = promisify(execFile)(join(root, "deploy"), parameters, {
        env: { ...env, PATH: `${scratch}:${env.PATH}` },
      });
      running.child.stdin?.end(answers.join("\n") + "\n");
      return running;
    },
    cloudFormation: new CloudFormation(config),
    iam: new IAM(config),
    lambda: new Lambda(config),
    logs: new CloudWatchLogs(config),
    s3: new S3({ ...config, forcePathStyle: true }),
    secrets: new SecretsManager(config),
    ses: new SESv2(config),
    sqs: new SQS({ ...config, useQueueUrlAsEndpoint: false }),
  };
}

/**
 * The template spells out AWS's host names for the WebSocket API. Ministack serves the same API under a path.
 * @param {Lambda} lambda
 * @param {string} address
 */
async function pointDoorbellAtMinistack(lambda, address) {
  const onAws = /^(ws|http)s:\/\/(\w+)\.execute-api\.us-east-1\.[\w.]+/;
  for (const { FunctionName, Environment } of (await lambda.listFunctions()).Functions ?? []) {
    const Variables = { ...Environment?.Variables };
    for (const name of ["TRAMA_WAKE_URL", "TRAMA_WAKE_ENDPOINT"]) {
      assert.match(Variables[name], onAws);
      Variables[name] = Variables[name].replace(onAws, `$1://${address}/_aws/execute-api/$2`);
    }
    await lambda.updateFunctionConfiguration({ FunctionName, Environment: { Variables } });
  }
}

/**
 * @param {Defer} defer
 * @param {import("./model.mjs").Model} model
 */
export async function deploy(defer, model) {
  const aws = await startMinistack(defer);
  await aws.secrets.createSecret({ Name: "model-key", SecretString: model.key });
  await aws.ses.createEmailIdentity({ EmailIdentity: SENDER });
  const { stdout, stderr } = await aws.guidedDeploy(
    ["", "", "", SENDER, "", "y"],
    [
      "ChatResponseMode=buffered",
      `Model=${model.id}`,
      `ModelBaseUrl=${model.baseUrl}`,
      "ModelKeySecret=model-key",
      "GitHubApiUrl=http://127.0.0.1:1",
      `Models='[{"model":"bedrock/global.amazon.nova-2-lite-v1:0","aliases":["nova"]}]'`,
    ],
  );
  await pointDoorbellAtMinistack(aws.lambda, aws.address);

  const { StackResources = [] } = await aws.cloudFormation.describeStackResources({ StackName: "trama" });
  /** The physical id of each resource, by its name in the template. */
  const ids = Object.fromEntries(StackResources.map((each) => [each.LogicalResourceId, each.PhysicalResourceId]));

  /** @type {(name: string) => Promise<{ MessageId: string, Body: string, ReceiveCount: number }[]>} */
  async function messagesIn(name) {
    const answer = await fetch(`http://${aws.address}/_ministack/sqs/messages?QueueUrl=${ids[name]}`);
    const { messages } = /** @type {any} */ (await answer.json());
    return Object.values(messages).flatMap(Object.values).flatMap(Object.values).flat();
  }
  /** SQS hides what a killed worker had in hand for 90 minutes. The sweep does not wait for that. */
  const orphans = new Set();

  /**
   * Picks the API as CloudFront does on AWS.
   * @param {string} path
   */
  function urlOf(path) {
    const stage = /^\/api\/v1\/chat($|[/?])/.test(path) ? `${ids.ChatApi}/live` : `${ids.HttpApi}/$default`;
    return `http://${aws.address}/_aws/execute-api/${stage}${path}`;
  }

  return {
    ...aws,
    ids,
    /** Without the link that is printed for the first owner. */
    deployLog: stdout.replace(/^Create the first owner.*/m, "") + stderr,
    setupToken: /^Create the first owner at https:.*#setup=(\S+)$/m.exec(stdout)?.[1] ?? "",
    /** @param {string} name */
    secret: async (name) => (await aws.secrets.getSecretValue({ SecretId: ids[name] })).SecretString ?? "",
    /**
     * The bodies of the messages that a queue holds: waiting, delayed, or in a living worker's hands.
     * @param {string} name
     */
    queued: async (name) =>
      (await messagesIn(name)).filter(({ MessageId }) => !orphans.has(MessageId)).map(({ Body }) => Body),
    /** What the schedule does each minute on AWS. */
    async sweep() {
      const Payload = JSON.stringify(await sampleEvent("schedule"));
      const result = await aws.lambda.invoke({ FunctionName: ids.WorkerFunction, Payload });
      assert.equal(result.FunctionError, undefined, result.Payload?.transformToString());
    },
    async killWorker() {
      const mark = `AWS_LAMBDA_FUNCTION_NAME=${ids.WorkerFunction}\0`;
      const workers = descendants(aws.pid).filter((pid) => readFileSync(`/proc/${pid}/environ`, "utf8").includes(mark));
      assert.ok(workers.length > 0);
      for (const pid of workers) process.kill(pid, "SIGKILL");
      const all = (await Promise.all(["JobsQueue", "RunsQueue"].map(messagesIn))).flat();
      for (const { MessageId, ReceiveCount } of all) if (ReceiveCount > 0) orphans.add(MessageId);
    },
    /** Every line that the functions have logged. */
    async functionLog() {
      const lines = [];
      for (const { logGroupName } of (await aws.logs.describeLogGroups()).logGroups ?? []) {
        const { events = [] } = await aws.logs.filterLogEvents({ logGroupName });
        lines.push(...events.flatMap(({ message = "" }) => message.split("\n")));
      }
      return lines;
    },
    /** @returns {Promise<{ To: string[], BodyText: string }[]>} */
    async sentMail() {
      const answer = await fetch(`http://${aws.address}/_ministack/ses/messages`);
      return Object.values(/** @type {any} */ (await answer.json()).messages).flat();
    },
    urlOf,
    /**
     * Passes a request on, in CloudFront's place.
     * @type {import("node:http").RequestListener}
     */
    forward(request, response) {
      const { method, headers, url = "" } = request;
      const onward = httpRequest(urlOf(url), { method, headers: { ...headers, host: aws.address } });
      onward.on("response", (answer) => answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers)));
      request.pipe(onward.on("error", () => response.destroy()));
    },
  };
}
