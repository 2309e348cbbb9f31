// A gift from its founder's form, through a real SMTP server, to its first spent credit. Needs `cargo build`.

import assert from "node:assert/strict";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import PostalMime from "postal-mime";
import { SMTPServer } from "smtp-server";
import { say, sees, signIn, startBrowser, submit } from "./lib/browser.mjs";
import { eventually } from "./lib/eventually.mjs";
import { inspect } from "./lib/inspect.mjs";
import { freeAddress } from "./lib/loopback.mjs";
import { OWNER, serveWithOwner } from "./lib/serve.mjs";
import { withCleanup } from "./lib/workspace.mjs";

const ANA = "ana@example.com";
const PLANTED = `<i data-planted>Olé</i> =?utf-8?q?x?= "a", b`;

/** @param {import("./lib/workspace.mjs").Defer} defer */
async function startMailServer(defer) {
  /** @type {import("postal-mime").Email[]} */
  const received = [];
  const server = new SMTPServer({
    disabledCommands: ["AUTH", "STARTTLS"],
    disableReverseLookup: true,
    closeTimeout: 100,
    onRcptTo: ({ address }, _, answer) =>
      answer(address.startsWith("gone") ? Object.assign(new Error("5.1.1 No such user"), { responseCode: 550 }) : null),
    onData: async (stream, _, answer) => (received.push(await PostalMime.parse(await buffer(stream))), answer()),
  });
  const address = await freeAddress();
  await new Promise((ready) => server.listen(Number(address.split(":")[1]), "127.0.0.1", () => ready(null)));
  defer(() => new Promise((closed) => server.close(() => closed(undefined))));
  /** @param {string} words */
  const withText = (words) => eventually(words, () => received.find(({ text }) => text?.includes(words)));
  return { url: `smtp://${address}`, withText };
}

/** @type {(mail: import("postal-mime").Email, part: string) => string} */
const linkIn = (mail, part) => mail.text?.split(/\s/).find((word) => word.includes(part)) ?? "";

test("a founder gives a month, and writes to its recipient", (t) =>
  withCleanup(async (defer) => {
    const smtp = await startMailServer(defer);
    const variables = {
      TRAMA_SMTP_URL: smtp.url,
      TRAMA_MAIL_FROM: "trama@example.com",
      TRAMA_MODELS: '[{"model": "openai/scripted", "price": {"input": 100, "output": 100}}]',
    };
    const [trama, newPage] = await Promise.all([serveWithOwner(defer, variables), startBrowser(defer)]);
    const [olga, ana] = [await newPage(), await newPage()];
    /** @type {(page: import("playwright-core").Page, name: string) => Promise<void>} */
    const isSound = async (page, name) => assert.deepEqual(await inspect(page, page.url(), name), []);

    await t.test("she previews it and sends it, and her words stay text", async () => {
      await signIn(olga, `${trama.url}/admin/invitations`, OWNER);
      await submit(olga, {}, "New invitation");
      await submit(olga, { "E-mail address": ANA, Plan: "pro", Subject: PLANTED, Note: PLANTED }, "Preview");
      await sees(olga, "Accept it here");
      await isSound(olga, "invitation");
      await submit(olga, {}, "Send invitation");
      await sees(olga, "The provider has taken it");
      const mail = await smtp.withText("#gift=");
      assert.deepEqual([mail.subject, mail.replyTo?.[0].address], [PLANTED, OWNER.email]);
      assert.ok(mail.text?.startsWith(PLANTED) && mail.html?.includes("&lt;i data-planted&gt;Olé"));
    });

    await t.test("the recipient registers, confirms her address, accepts, and spends", async () => {
      await ana.goto(linkIn(await smtp.withText("#gift="), "#gift="));
      await submit(ana, { "E-mail": ANA, Username: "ana", Password: "a long password" }, "Create my account");
      await sees(ana, "First confirm your address");
      const budgets = ana.url();
      await ana.goto(linkIn(await smtp.withText("#verify="), "#verify="));
      await Promise.all([ana.waitForResponse(/verify/), ana.getByRole("button").filter({ visible: true }).click()]);
      await ana.goto(budgets);
      await submit(ana, {}, "Accept it for ana's workspace");
      await sees(ana, "2000 of 2000");
      await ana.getByRole("link", { name: "general" }).first().click();
      await say(ana, "@scout hello");
      await sees(ana, "1 reply");
      await ana.goto(budgets);
      await ana.getByText(/^19\d\d(\.\d+)? of 2000$/).waitFor();
      await isSound(ana, "plan");
    });

    await t.test("outreach is reviewed and sent, until she unsubscribes", async () => {
      await olga.goto(`${trama.url}/admin/outreach?q=ana`);
      await isSound(olga, "people");
      await olga.getByRole("link", { name: "ana", exact: true }).click();
      await submit(olga, { "Private notes": PLANTED, "Follow up on": "2030-05-01" }, "Save");
      await sees(olga, "Saved");
      await submit(olga, { Subject: "Hello", Message: "How is it going?" }, "Review email");
      await submit(olga, {}, "Send email");
      const mail = await smtp.withText("How is it going?");
      const headers = Object.fromEntries(mail.headers.map(({ key, value }) => [key, value]));
      assert.equal(headers["list-unsubscribe"], `<${linkIn(mail, "/unsubscribe/")}>`);
      assert.equal(headers["list-unsubscribe-post"], "List-Unsubscribe=One-Click");
      await ana.goto(linkIn(mail, "/unsubscribe/"));
      await submit(ana, {}, "Unsubscribe");
      await sees(ana, "You are unsubscribed");
      await isSound(olga, "person");
      await sees(olga, "Nothing is sent to this address");
    });

    await t.test("a gift from outreach to a mailbox that is gone blocks the address", async () => {
      await olga.goto(`${trama.url}/admin/outreach?email=gone@example.com`);
      await submit(olga, {}, "Gift a month");
      await submit(olga, {}, "Preview");
      await submit(olga, {}, "Send invitation");
      await sees(olga, "No such user");
      await submit(olga, {}, "Retry");
      await sees(olga, "has bounced");
    });
  }));
