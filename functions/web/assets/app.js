// The signed-in pages: what follows each drawing, and the keys.

import "./board.js";
import "./composer.js";
import "./webmcp.js";
import { listenToBells } from "./doorbell.js";
import { open } from "./dialogs.js";
import { showRelevantFields } from "./forms.js";
import { all, call, on, one } from "./page.js";
import { age, localizeTimes, refresh, refreshAll } from "./refresh.js";

/** A private room rings only those who have it open. */
const LOOK_AT_ROOMS_EVERY = 60_000;
const title = document.title;
/** @type {Set<string>} */
const acknowledged = new Set();

function acknowledge() {
  for (const marker of all("[data-seen]")) {
    const { seen, call: operation = "", input = "{}" } = marker.dataset;
    const [key, pane] = [operation + input + seen, marker.closest(".pane")];
    if (document.hidden || acknowledged.has(key) || pane?.checkVisibility() === false) continue;
    acknowledged.add(key);
    call(operation, JSON.parse(input)).then(
      () =>
        pane && (one("#sidebar")?.dataset.waiting !== "0" || !one(".places > [aria-current]")) && refresh("sidebar"),
      () => acknowledged.delete(key),
    );
  }
}

function settle() {
  const waiting = Number(one("#sidebar")?.dataset.waiting);
  document.title = waiting ? `(${waiting}) ${title}` : title;
  showRelevantFields();
  listenToBells();
  acknowledge();
}

document.addEventListener("drawn", settle);
document.addEventListener("visibilitychange", () => document.hidden || refreshAll());
addEventListener("online", refreshAll);
addEventListener("pageshow", ({ persisted }) => persisted && refreshAll());
const pollEvery = Number(one("[data-poll]")?.dataset.poll);
if (pollEvery) setInterval(() => !document.hidden && one("[data-poll]") && refresh("main"), pollEvery * 1000);
setInterval(
  () => !document.hidden && age("sidebar") >= LOOK_AT_ROOMS_EVERY && refresh("sidebar"),
  LOOK_AT_ROOMS_EVERY / 12,
);

on("keydown", "body", (_, event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  /** @type {(list: HTMLElement[], from: Element | null) => HTMLElement | undefined} */
  const beside = (list, from) =>
    list.some((each) => each === from) ? list[list.findIndex((each) => each === from) + (step ?? 0)] : list.at(-1);
  if (event.defaultPrevented || one("dialog[open]")) return;
  else if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
    if (!one("#find")?.checkVisibility()) one("#sidebar")?.showPopover();
    one("#find")?.focus();
  } else if (event.key === "Escape" && !target.closest("form:not(.composer *)")) one("#leave")?.click();
  else if (step && event.altKey) beside(all(".places > a"), one(".places > [aria-current]"))?.click();
  else if (
    step &&
    (target.matches(".message") || (step < 0 && target.matches(".composer textarea:placeholder-shown")))
  ) {
    const pane = target.closest(".pane") ?? document;
    (beside(all(".message", pane), target) ?? (step > 0 ? one("textarea", pane) : target))?.focus();
  } else return;
  event.preventDefault();
});

localizeTimes(document);
one(`#m-${one("#sidebar")?.dataset.lastRead} + .message`)?.toggleAttribute("data-first-unread");
for (const shown of all(".target, .tabs [aria-current]"))
  shown.scrollIntoView({ block: shown.matches(".target") ? "center" : "nearest", inline: "center" });
for (const [pane, bound] of [
  ["room", "after"],
  ["panel", "later"],
]) {
  if (new URLSearchParams(location.search).has(bound)) one(`#${pane} .feed > div`)?.scrollIntoView();
}
for (const dialog of all("[data-opens]")) open(dialog.id);
settle();
