// Keeps the page current by having the server draw a region again. So it needs no memory of what it has missed.

import { holdPlaces } from "./feeds.js";
import { morph } from "./morph.js";
import { all, one } from "./page.js";

/** How long after one drawing of a region the next may begin, in milliseconds. */
const PAUSE = { main: 250, sidebar: 1500 };
/** @typedef {keyof typeof PAUSE} Region */

/** @param {ParentNode} within */
export function localizeTimes(within) {
  const today = new Date();
  for (const element of all("time", within)) {
    const at = new Date(element.getAttribute("datetime") ?? "");
    /** @type {Intl.DateTimeFormatOptions} */
    const day = at.toDateString() === today.toDateString() ? {} : { day: "numeric", month: "short" };
    const year = at.getFullYear() === today.getFullYear() ? undefined : "numeric";
    element.textContent = at.toLocaleString([], { ...day, year, hour: "numeric", minute: "2-digit" });
    element.title = at.toString();
  }
}

/** @type {Record<string, number>} */
const latest = {};
const askedAt = { main: Date.now(), sidebar: Date.now() };

/** How many milliseconds ago a region was last asked for. */
export const age = (/** @type {Region} */ region) => Date.now() - askedAt[region];

/**
 * A failure leaves the page as it is. The next ring or look makes up for it.
 * @param {Region} region
 */
export async function redraw(region) {
  askedAt[region] = Date.now();
  const turn = (latest[region] = (latest[region] ?? 0) + 1);
  const response = await fetch(location.href, { headers: { "x-region": region } }).catch(() => undefined);
  if (response?.url && new URL(response.url).pathname === "/login") return location.assign(response.url);
  if (!response || response.status === 429 || response.status >= 500) return;
  const drawn = new DOMParser().parseFromString(await response.text().catch(() => ""), "text/html");
  const [old, fresh] = [one(`#${region}`), one(`#${region}`, drawn)];
  if (!old || !fresh || turn !== latest[region]) return;
  localizeTimes(fresh);
  const returnToPlaces = region === "main" ? holdPlaces(fresh) : undefined;
  morph(old, fresh);
  returnToPlaces?.();
  document.dispatchEvent(new Event("drawn"));
}

/** @type {Map<Region, boolean>} Each region that is being drawn, and whether it was asked for again meanwhile. */
const underWay = new Map();

/**
 * The same, for news that may come in bursts.
 * @param {Region} region
 */
export async function refresh(region) {
  if (underWay.has(region)) return void underWay.set(region, true);
  do {
    underWay.set(region, false);
    await redraw(region);
    await new Promise((resolve) => setTimeout(resolve, PAUSE[region]));
  } while (underWay.get(region));
  underWay.delete(region);
}

export const refreshAll = () => Promise.all([refresh("main"), refresh("sidebar")]);
