// What the template promises and an emulator cannot show: streaming, timeouts, CloudFront, secrets and grants.

import assert from "node:assert/strict";
import { test } from "node:test";
import { resources, transformed } from "./lib/template.mjs";
import { sampleEvent } from "./lib/workspace.mjs";

const stack = resources();
const cloudFront = stack.Distribution.Properties.DistributionConfig;
const FUNCTIONS = [
  "Auth",
  "Channels",
  "Chat",
  "Mcp",
  "Mentions",
  "Runtime",
  "Status",
  "Tasks",
  "Wake",
  "Web",
  "Worker",
];

/** @param {string} type */
const all = (type, within = stack) =>
  Object.values(within).flatMap((resource) => (resource.Type === `AWS::${type}` ? [resource.Properties] : []));
/** @param {string} name */
const lambda = (name, within = stack) => within[`${name}Function`].Properties;
/** @param {string} reference such as `${Table.Arn}` */
const target = (reference) => stack[/\$\{(\w+)/.exec(reference)?.[1] ?? ""].Properties;
/** @param {string} id */
const origin = (id) => cloudFront.Origins.find((/** @type {{ Id: string }} */ each) => each.Id === id);
/** @param {string[]} names */
const allBut = (...names) => FUNCTIONS.filter((name) => !names.includes(name));

test("chat streams by default, from the function to CloudFront", () => {
  const methods = all("ApiGateway::Method");
  assert.deepEqual(
    methods.map((method) => target(method.ResourceId).PathPart),
    ["chat", "{proxy+}"],
  );
  for (const { Integration } of methods) {
    assert.equal(Integration.ResponseTransferMode, "STREAM");
    assert.match(Integration.Uri, /2021-11-15\/functions\/\$\{ChatFunction\.Arn\}\/response-streaming-invocations$/);
    assert.equal(Integration.TimeoutInMillis, lambda("Chat").Timeout * 1000);
  }
  assert.equal(lambda("Chat").Timeout, 900);
  assert.equal(lambda("Chat").Environment.Variables.TRAMA_RESPONSE_MODE, "stream");
  assert.deepEqual(stack.ChatApi.Properties.EndpointConfiguration.Types, ["REGIONAL"]);
  assert.equal(origin("chat").CustomOriginConfig.OriginReadTimeout, 120);
});

test("buffered mode changes the function and the API together, and takes a new deployment", () => {
  const buffered = resources({ ChatResponseMode: "buffered" });
  for (const { Integration } of all("ApiGateway::Method", buffered)) {
    assert.equal(Integration.ResponseTransferMode, "BUFFERED");
    assert.match(Integration.Uri, /2015-03-31\/functions\/\$\{ChatFunction\.Arn\}\/invocations$/);
    assert.equal(Integration.TimeoutInMillis, 29_000);
  }
  assert.equal(lambda("Chat", buffered).Environment.Variables.TRAMA_RESPONSE_MODE, "buffered");
  assert.notEqual(buffered.ChatStage.Properties.DeploymentId, stack.ChatStage.Properties.DeploymentId);
});

test("a 25 s wait ends before its function, the HTTP API and CloudFront give up", () => {
  const routes = all("ApiGatewayV2::Route").filter((route) => route.ApiId === "${HttpApi}");
  assert.ok(routes.length > 0);
  for (const route of routes) {
    const { Timeout } = target(target(route.Target).IntegrationUri);
    assert.ok(25 < Timeout && Timeout < 30, `${route.RouteKey}: ${Timeout} s`);
  }
  assert.ok(origin("http").CustomOriginConfig.OriginReadTimeout > 30);
});

test("mention polls have a function of their own, which can be capped", () => {
  const route = all("ApiGatewayV2::Route").find(({ RouteKey }) => RouteKey === "ANY /api/v1/me/mentions");
  assert.equal(target(route.Target).IntegrationUri, "${MentionsFunction.Arn}");
  assert.equal(lambda("Mentions").ReservedConcurrentExecutions, undefined);
  assert.equal(lambda("Mentions", resources({ MaxLongPolls: "20" })).ReservedConcurrentExecutions, "20");
});

test("CloudFront sends chat alone to the REST API, and neither caches nor repeats a request", () => {
  const behaviours = [cloudFront.DefaultCacheBehavior, ...cloudFront.CacheBehaviors];
  assert.deepEqual(
    behaviours.map(({ PathPattern, TargetOriginId }) => [PathPattern, origin(TargetOriginId).DomainName.split(".")[0]]),
    [
      [undefined, "${HttpApi}"],
      ["/api/v1/chat", "${ChatApi}"],
      ["/api/v1/chat/*", "${ChatApi}"],
    ],
  );
  assert.equal(origin("chat").OriginPath, `/${stack.ChatStage.Properties.StageName}`);
  assert.equal(stack.HttpStage.Properties.StageName, "$default");
  for (const behaviour of behaviours) {
    assert.equal(behaviour.CachePolicyId, "4135ea2d-6df8-44a3-9df3-4b5a84be39ad");
    assert.equal(behaviour.OriginRequestPolicyId, "b689b0a8-53d0-40ab-baf2-68738e2966ac");
    assert.equal(behaviour.ViewerProtocolPolicy, "https-only");
    assert.equal(behaviour.AllowedMethods.length, 7);
    assert.equal(origin(behaviour.TargetOriginId).ConnectionAttempts, 1);
    assert.deepEqual(target(behaviour.ResponseHeadersPolicyId).ResponseHeadersPolicyConfig.CustomHeadersConfig.Items, [
      { Header: "WWW-Authenticate", Value: "Bearer", Override: false },
    ]);
  }
  assert.deepEqual(
    cloudFront.CustomErrorResponses,
    [404, 414, 500, 501, 502, 503, 504].map((ErrorCode) => ({ ErrorCode, ErrorCachingMinTTL: 0 })),
  );
});

test("the doorbell's URL, with the /websocket that realtime-js appends, is its stage", () => {
  const { StageName } = all("ApiGatewayV2::Stage").find(({ ApiId }) => ApiId === "${WakeApi}");
  const { TRAMA_WAKE_URL, TRAMA_WAKE_ENDPOINT } = lambda("Channels").Environment.Variables;
  const stage = "${WakeApi}.execute-api.${AWS::Region}.${AWS::URLSuffix}/" + StageName;
  assert.equal(`${TRAMA_WAKE_URL}/websocket`, `wss://${stage}`);
  assert.equal(TRAMA_WAKE_ENDPOINT, `https://${stage}`);
});

test("the worker drains two standard queues, each with dead letters, and runs one run at a time", () => {
  const mappings = all("Lambda::EventSourceMapping");
  assert.deepEqual(
    mappings.map(({ EventSourceArn, BatchSize }) => [EventSourceArn, BatchSize]),
    [
      ["${JobsQueue.Arn}", 10],
      ["${RunsQueue.Arn}", 1],
    ],
  );
  for (const mapping of mappings) {
    const queue = target(mapping.EventSourceArn);
    assert.deepEqual(mapping.FunctionResponseTypes, ["ReportBatchItemFailures"]);
    assert.ok(queue.VisibilityTimeout >= target(mapping.FunctionName).Timeout);
    assert.equal(queue.FifoQueue, undefined);
    assert.equal(target(queue.RedrivePolicy.deadLetterTargetArn).MessageRetentionPeriod, 14 * 24 * 3600);
  }
  assert.equal(lambda("Worker").Timeout, 900);
  assert.equal(lambda("Worker").RecursiveLoop, "Allow");
});

test("the sweep fires every minute, with the sample event", async () => {
  const [{ ScheduleExpression, Targets }] = all("Events::Rule");
  assert.equal(ScheduleExpression, "rate(1 minute)");
  assert.equal(Targets[0].Arn, "${WorkerFunction.Arn}");
  assert.deepEqual(JSON.parse(Targets[0].Input), await sampleEvent("schedule"));
});

test("data is private, recoverable, and outlives the stack", () => {
  for (const name of ["Table", "Bucket", "SigningSecret"]) {
    assert.match(stack[name].DeletionPolicy, /^Retain/, name);
    assert.equal(stack[name].UpdateReplacePolicy, "Retain", name);
  }
  assert.equal(stack.Table.Properties.DeletionProtectionEnabled, true);
  assert.equal(stack.Bucket.Properties.VersioningConfiguration.Status, "Enabled");
  assert.equal(stack.Table.Properties.PointInTimeRecoverySpecification.PointInTimeRecoveryEnabled, true);
  assert.deepEqual(Object.values(stack.Bucket.Properties.PublicAccessBlockConfiguration), [true, true, true, true]);
});

test("keys are generated, and reach only the functions that need them, by reference", () => {
  for (const secret of all("SecretsManager::Secret")) {
    assert.equal(secret.SecretString, undefined);
    assert.ok(secret.GenerateSecretString.PasswordLength >= 32);
  }
  const withKey = resources({ ModelKeySecret: "model-key", AnthropicKeySecret: "other-key", StripeSecret: "stripe" });
  for (const [variable, secret, holders] of /** @type {const} */ ([
    ["TRAMA_SECRET", "${SigningSecret}", FUNCTIONS],
    ["TRAMA_SETUP_TOKEN", "${SetupToken}", ["Auth"]],
    ["STRIPE_SECRET_KEY", "stripe:SecretString:key", ["Mcp", "Web"]],
    ["STRIPE_WEBHOOK_SECRET", "stripe:SecretString:webhookSecret", ["Auth"]],
    ["OPENAI_API_KEY", "model-key", ["Chat", "Status", "Worker"]],
    ["ANTHROPIC_API_KEY", "other-key", ["Chat", "Status", "Worker"]],
  ])) {
    for (const name of FUNCTIONS) {
      const expected = holders.some((holder) => holder === name) ? `{{resolve:secretsmanager:${secret}}}` : undefined;
      assert.equal(lambda(name, withKey).Environment.Variables[variable], expected, `${variable} of ${name}`);
    }
  }
  assert.equal(lambda("Worker").Environment.Variables.OPENAI_API_KEY, "");
  const own = resources({ ModelBaseUrl: "https://models.example.com" });
  for (const name of FUNCTIONS) assert.match(lambda(name, own).Environment.Variables.OPENAI_BASE_URL, /example/);
  assert.doesNotMatch(JSON.stringify(transformed.Outputs), /resolve:/);
});

test("only the worker may send e-mail, and only from the operator's address", () => {
  const { Roles, PolicyDocument } = resources({ MailFrom: "trama@example.com", OutreachFrom: "olga@example.com" })
    .SendMail.Properties;
  assert.deepEqual(Roles, ["${WorkerRole}"]);
  assert.deepEqual(PolicyDocument.Statement[0].Condition, {
    StringEqualsIfExists: { "ses:FromAddress": ["trama@example.com", "olga@example.com"] },
  });
});

test("each function has its own role and log group, and no grant beyond these", () => {
  assert.equal(all("Lambda::Function").length, FUNCTIONS.length);
  /** @type {Record<string, string[]>} */
  const holders = {};
  for (const name of FUNCTIONS) {
    const { Role, LoggingConfig } = lambda(name);
    assert.equal(Role, `\${${name}Role.Arn}`);
    assert.equal(LoggingConfig.LogGroup, `\${${name}Logs}`);
    assert.equal(target(LoggingConfig.LogGroup).RetentionInDays, 30);
    assert.equal(target(Role).ManagedPolicyArns, undefined);

    const attached = all("IAM::Policy").filter(({ Roles }) => Roles.includes(`\${${name}Role}`));
    for (const { PolicyDocument } of [...target(Role).Policies, ...attached]) {
      for (const { Action, Resource } of PolicyDocument.Statement) {
        const grant = `${Action} on ${Resource}`.replace(`${name}Logs`, "OwnLogs").replace(/arn:[^,]*:/g, "");
        (holders[grant] ??= []).push(name);
      }
    }
  }
  const queues = "${JobsQueue.Arn},${RunsQueue.Arn}";
  assert.deepEqual(holders, {
    "logs:CreateLogStream,logs:PutLogEvents on ${OwnLogs.Arn}": FUNCTIONS,
    "dynamodb:BatchGetItem,dynamodb:Query,dynamodb:PutItem on ${Table.Arn}": FUNCTIONS,
    "dynamodb:DeleteItem on ${Table.Arn}": allBut("Mentions"),
    "dynamodb:Query on ${Table.Arn}/index/due": ["Mcp", "Web", "Worker"],
    "s3:GetObject,s3:PutObject on ${Bucket.Arn}/values/*": allBut("Wake"),
    "dynamodb:Scan on ${Table.Arn}": ["Worker"],
    "s3:ListBucket on ${Bucket.Arn}": allBut("Wake"),
    "s3:DeleteObject on ${Bucket.Arn}/values/*": ["Worker"],
    "bedrock:InvokeModelWithResponseStream on foundation-model/*,inference-profile/*,application-inference-profile/*": [
      "Chat",
      "Worker",
    ],
    [`sqs:SendMessage on ${queues}`]: allBut("Mentions", "Wake"),
    [`sqs:ReceiveMessage,sqs:DeleteMessage,sqs:GetQueueAttributes on ${queues}`]: ["Worker"],
    "execute-api:ManageConnections on ${WakeApi}/websocket/POST/@connections/*": [
      "Channels",
      "Chat",
      "Mcp",
      "Runtime",
      "Wake",
      "Web",
      "Worker",
    ],
  });
});

test("a domain of one's own is in CloudFront and in every link", () => {
  const own = resources({ Domain: "trama.example.com", DomainCertificate: "arn:certificate" });
  const { Aliases, ViewerCertificate } = own.Distribution.Properties.DistributionConfig;
  assert.deepEqual([Aliases, ViewerCertificate.AcmCertificateArn], [["trama.example.com"], "arn:certificate"]);
  assert.equal(lambda("Auth", own).Environment.Variables.TRAMA_PUBLIC_URL, "https://trama.example.com");
  assert.equal(cloudFront.Aliases, undefined);
});

test("newer keys come before the first", () => {
  const { TRAMA_SECRET } = lambda("Auth", resources({ NewerKeys: "keys" })).Environment.Variables;
  assert.equal(TRAMA_SECRET, "{{resolve:secretsmanager:keys}} {{resolve:secretsmanager:${SigningSecret}}}");
});

test("each alarm tells the topic, and the dashboard is JSON", () => {
  const alarms = all("CloudWatch::Alarm");
  assert.deepEqual(alarms.map(({ MetricName }) => MetricName).sort(), [
    "ApproximateNumberOfMessagesVisible",
    "ApproximateNumberOfMessagesVisible",
    "Invocations",
    "OverdueJobs",
    "ParkedJobs",
  ]);
  for (const { AlarmActions } of alarms) assert.deepEqual(AlarmActions, ["${Alarms}"]);
  assert.equal(JSON.parse(resources({ Dashboard: "on" }).Overview.Properties.DashboardBody).widgets.length, 6);
});
