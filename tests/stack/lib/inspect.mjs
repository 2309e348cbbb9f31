// Checks a page for what every page must hold. With SCREENSHOTS=folder, it is also saved there.

import axe from "axe-core";

/**
 * What is wrong with the page at this address.
 * @param {import("playwright-core").Page} page
 * @param {string} url
 * @param {string} name
 */
export async function inspect(page, url, name) {
  const status = (await page.goto(url))?.status() ?? 200;
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}.png` });
  await page.evaluate(axe.source);
  /** @type {axe.AxeResults} */
  const { violations } = await page.evaluate(`axe.run({ resultTypes: ["violations"], preload: false })`);
  const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
  const problems = serious.map(({ id, nodes }) => `${id} at ${nodes[0].html.slice(0, 150)}`);
  const spills = `[document.documentElement, ...document.querySelectorAll(".scroll, .feed, .bar")].some((part) => part.scrollWidth > part.clientWidth)`;
  if (await page.evaluate(spills)) problems.push("it is wider than the window");
  if (await page.locator("[data-planted], img[src*='evil'], a[href^='javascript']").count())
    problems.push("planted text became markup");
  if (status !== (name.includes("missing") ? 404 : 200)) problems.push(`it answered ${status}`);
  return problems.map((problem) => `${name}: ${problem}`);
}
