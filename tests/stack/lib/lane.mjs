// A deployed stack that the Rust suite's tests use one after another. Its other end is `tests/src/stack.rs`.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { awsEnvironment, listen } from "./loopback.mjs";
import { deploy } from "./ministack.mjs";

/** @import { Defer } from "./workspace.mjs" */

/** Lambda sets these itself. */
const RESERVED = /^AWS_(REGION|ACCESS_KEY_ID|SECRET_ACCESS_KEY)$/;

/**
 * @param {Defer} defer
 * @param {import("./model.mjs").Model} model
 * @param {(test: string) => void} onLease
 */
export async function openLane(defer, model, onLease) {
  const stack = await deploy(defer, model);
  const { Functions = [] } = await stack.lambda.listFunctions();
  const inTemplate = new Set(Functions.flatMap(({ Environment }) => Object.keys(Environment?.Variables ?? {})));
  let earlierMail = 0;

  /** @type {Record<string, (input: any) => Promise<unknown>>} */
  const commands = {
    async reset({ test, variables }) {
      onLease(test);
      const defaults = { TRAMA_PUBLIC_URL: url, TRAMA_MAIL_FROM: "", TRAMA_MODELS: "", OPENAI_API_KEY: "" };
      const wanted = Object.entries({ ...defaults, ...variables }).filter(([name]) => !RESERVED.test(name));
      for (const { FunctionName, Environment } of Functions) {
        const own = Environment?.Variables ?? {};
        // A function gets no variable that the template keeps from it.
        const given = wanted.filter(([name]) => name in own || !inTemplate.has(name));
        const Variables = { ...own, ...Object.fromEntries(given) };
        await stack.lambda.updateFunctionConfiguration({ FunctionName, Environment: { Variables } });
      }
      earlierMail = (await stack.sentMail()).length;
      const { Table: table, Bucket: bucket } = stack.ids;
      return { url, table, bucket, environment: awsEnvironment(`http://${stack.address}`) };
    },
    mail: async () => (await stack.sentMail()).slice(earlierMail).map(({ To, BodyText }) => [To[0], BodyText]),
  };

  const front = createServer(async (request, response) => {
    const command = commands[request.url?.replace("/_suite/", "") ?? ""];
    if (command) response.end(JSON.stringify(await command(await json(request))));
    else stack.forward(request, response);
  });
  const url = `http://${await listen(defer, front)}`;
  return { url, stack };
}
