// The story against the Lambda binaries, deployed to ministack, and what only that hosting has. Needs `sam build`.

import assert from "node:assert/strict";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { Client } from "./lib/client.mjs";
import { eventually } from "./lib/eventually.mjs";
import { chatEvent, invoke } from "./lib/lambda.mjs";
import { awsEnvironment, listen } from "./lib/loopback.mjs";
import { deploy } from "./lib/ministack.mjs";
import { startModel } from "./lib/model.mjs";
import { scratchFolder, withCleanup } from "./lib/workspace.mjs";
import { completedRun, startRun, tellStory } from "./story.mjs";

test("as Lambdas", (t) =>
  withCleanup(async (defer) => {
    const model = await startModel(defer);
    const stack = await deploy(defer, model);
    const { ids, lambda, sqs, setupToken } = stack;

    const sentMail = async () => JSON.stringify(await stack.sentMail());
    const owner = await tellStory(t, defer, {
      ...stack,
      visitor: new Client(stack.urlOf),
      model,
      sentMail,
    });

    await t.test("the large message went through the bucket", async () => {
      const { Contents = [] } = await stack.s3.listObjectsV2({ Bucket: ids.Bucket, Prefix: "values/" });
      assert.ok(Contents.some(({ Size = 0 }) => Size >= 900_000));
    });

    await t.test("what API Gateway has damaged is refused, and not stored", async () => {
      const [{ id }] = (await owner.get("/api/v1/channels")).channels;
      const upload = (/** @type {string} */ type) =>
        fetch(stack.urlOf(`/api/v1/channels/${id}/files?name=a.csv`), {
          method: "POST",
          headers: { authorization: `Bearer ${owner.token}`, "content-type": type },
          body: Buffer.from("café", "latin1"),
        }).then((response) => response.text());
      assert.match(await upload("text/csv"), /application\/octet-stream/);
      assert.match(await upload("application/octet-stream"), /"size":4\b/);
      assert.match((await owner.get("/api/v1/memory/temp/a%3Fb", { status: 400 })).error.message, /cannot hold/);
    });

    await t.test("the chat binary streams a word before the model has made the next", async () => {
      const { Environment } = await lambda.getFunctionConfiguration({ FunctionName: ids.ChatFunction });
      const env = { ...Environment?.Variables, ...awsEnvironment(`http://${stack.address}`) };
      /** @type {(value?: unknown) => void} */
      let seen = () => {};
      model.stallUntil(new Promise((resolve) => (seen = resolve)));
      const event = await chatEvent(`Bearer ${owner.token}`, "Slowly, please.");
      const { body, streamed } = await invoke(
        "Chat",
        env,
        event,
        (soFar) => soFar.includes('"content":"Read"') && seen(),
      );
      assert.ok(streamed && body.includes("text/event-stream"));
      const done = JSON.parse(body.slice(body.lastIndexOf("data: ") + 6));
      assert.deepEqual([done.content], model.answersTo("Slowly, please."));
    });

    await t.test("the emulator's Bedrock answers the function's role", async () => {
      // The emulator names the action after the call. AWS asks for InvokeModelWithResponseStream, as the template has it.
      const Statement = [{ Effect: "Allow", Action: "bedrock:ConverseStream", Resource: "*" }];
      const PolicyDocument = JSON.stringify({ Version: "2012-10-17", Statement });
      await stack.iam.putRolePolicy({ RoleName: ids.ChatRole, PolicyName: "Emulator", PolicyDocument });
      const { data } = await owner.post("/api/v1/chat", { message: "Hello", model: "nova" });
      assert.ok(data.provider === "bedrock" && data.content && data.usage.outputTokens > 0 && !data.usage.estimated);
    });

    await t.test("the sweep recovers a run whose queue message was lost", async () => {
      const content = "Find me again.";
      await lambda.updateEventSourceMapping({ UUID: ids.WorkerFunctionRuns, Enabled: false });
      const runId = await startRun(owner, content);
      assert.equal((await stack.queued("RunsQueue")).length, 1);
      await sqs.purgeQueue({ QueueUrl: ids.RunsQueue });

      const sentAgain = async () => {
        await stack.sweep();
        return (await stack.queued("RunsQueue")).length > 0;
      };
      await eventually("the job to be overdue", sentAgain, 60);

      await lambda.updateEventSourceMapping({ UUID: ids.WorkerFunctionRuns, Enabled: true });
      assert.deepEqual([(await completedRun(owner, runId)).output.content], model.answersTo(content));
    });

    await t.test("that counted in a metric, and each request and run has a line in the log", async () => {
      const log = (await stack.functionLog()).join("\n");
      assert.match(log, /"OverdueJobs":\d+,"Stack":"trama","_aws":/);
      assert.match(log, /"request":"\w{16}","method":"GET","route":"\/api\/v1\/me","status":200/);
      assert.match(log, /"run":"[\w-]{36}","ended":true/);
    });

    await t.test("the doctor finds only that the emulator has no CloudFront, and buffers", async () => {
      const url = `http://${await listen(defer, createServer(stack.forward))}`;
      const { stdout } = await stack.trama("doctor", url, "--token", owner.token ?? "").catch((error) => error);
      assert.match(
        stdout,
        /^ok +status.*\nFAILED address.*\nok.*\nok.*\nFAILED streaming +the answer came all at once.*\nok.*\nok +doorbell/,
      );
    });

    const onAws = ["--table", ids.Table, "--bucket", ids.Bucket];
    const archive = join(await scratchFolder(defer), "acme.zip");
    const portrait = async () => {
      const paths = ["channels", "tasks", "docs?q=word7", "search?q=from:me"];
      const seen = await Promise.all(paths.map((path) => owner.get(`/api/v1/${path}`)));
      const { url } = seen[3].messages.flatMap((/** @type {any} */ message) => message.attachments)[0];
      return [...seen, await owner.get(new URL(url).pathname)];
    };
    const before = await portrait();

    await t.test("the workspace is exported while it runs", async () => {
      assert.match((await stack.trama("export", archive, ...onAws)).stdout, /2 files and 2 accounts/);
    });

    await t.test("deleting the workspace erases it from the table and the bucket", async () => {
      await owner.post("/api/v1/actions/delete_workspace", { confirm: "delete workspace permanently" });
      await owner.get("/api/v1/me", { status: 401 });
      // The blobs go last, after a pass over the table has found nothing.
      await eventually(
        "the bucket to be empty",
        async () => !(await stack.s3.listObjectsV2({ Bucket: ids.Bucket })).KeyCount,
        120,
      );
    });

    await t.test("the export goes to a data folder, and from there back to the stack, unchanged", async () => {
      const [data, again] = [`${archive}.data`, `${archive}.again`];
      await stack.trama("import", archive, "--data", data);
      await stack.trama("export", again, "--data", data);
      const imported = () =>
        stack.trama("import", again, ...onAws).catch((error) => assert.match(error.stderr, /erased/));
      await eventually("the deletion to end", imported);
      assert.deepEqual(await portrait(), before);
    });

    await t.test("no message is left in a queue", async () => {
      for (const queue of ["JobsQueue", "RunsQueue", "JobsDeadLetters", "RunsDeadLetters"]) {
        await eventually(`${queue} to be empty`, async () => (await stack.queued(queue)).length === 0, 10);
      }
    });

    // A denied ping or queue message is only logged, so the story alone would not show every missing grant.
    await t.test("no function warned, and no log holds a key", async () => {
      const lines = await stack.functionLog();
      assert.ok(lines.length > 0);
      assert.deepEqual(
        lines.filter((line) => /"level":"(WARN|ERROR)"|panicked/.test(line)),
        [],
      );
      const logged = [stack.deployLog, ...lines].join("\n");
      for (const key of [await stack.secret("SigningSecret"), setupToken, model.key, owner.token ?? ""]) {
        assert.ok(!logged.includes(key));
      }
    });
  }));
