// Chromium, driven by Playwright. It can reach nothing but loopback.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** @import { Page } from "playwright-core" */

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 800 };

/**
 * Gives a way to open a page as a new person. A script's error, or a breach of the page's policy, fails the test.
 * @param {import("./workspace.mjs").Defer} defer
 * @param {string[]} flags
 */
export async function startBrowser(defer, ...flags) {
  const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  const args = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost",
    "--no-proxy-server",
    ...flags,
  ];
  const browser = await chromium.launch({ executablePath, args });
  /** @type {string[]} */
  const faults = [];
  defer(async () => {
    await browser.close();
    assert.deepEqual(faults, []);
  });
  return async (/** @type {import("playwright-core").BrowserContextOptions} */ options = {}) => {
    const page = await (await browser.newContext({ viewport: DESKTOP, ...options })).newPage();
    page.setDefaultTimeout(15_000);
    page.on("pageerror", (error) => faults.push(`${page.url()}: ${error.stack}`));
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
    page.on("dialog", (dialog) => (dialog.type() === "alert" && faults.push("a script ran"), dialog.accept()));
    return page;
  };
}

/**
 * Fills the fields that are shown, by their labels, and presses the button.
 * @param {Page} page
 * @param {Record<string, string>} fields
 * @param {string} button
 */
export async function submit(page, fields, button) {
  for (const [label, value] of Object.entries(fields)) {
    const field = page
      .getByLabel(new RegExp(`^${label}`))
      .filter({ visible: true })
      .last();
    await ((await field.evaluate(({ tagName }) => tagName)) === "SELECT"
      ? field.selectOption(value)
      : field.fill(value));
  }
  await page.getByRole("button", { name: button, exact: true }).last().click();
}

/**
 * @param {Page} page
 * @param {string} url
 * @param {{ email: string, password: string }} account
 */
export async function signIn(page, url, { email, password }) {
  await page.goto(url);
  await submit(page, { "E-mail": email, Password: password }, "Sign in");
  await page.locator("#app").waitFor();
}

/** @type {(page: Page, text: string) => Promise<void>} */
export const sees = (page, text) => page.getByText(text).filter({ visible: true }).first().waitFor();

/** @type {(page: Page, text: string) => Promise<void>} */
export async function say(page, text) {
  await page.locator(".composer textarea").last().fill(text);
  await page.keyboard.press("Enter");
}
