// Writing a message: Enter sends, @ completes, files upload at once, and a draft outlives the page.

import { declared, send } from "./forms.js";
import { all, base, call, csrf, on, one, post, report } from "./page.js";
import { refresh } from "./refresh.js";

const BOX = ".composer textarea";
const MOST_SUGGESTIONS = 6;
const room = one("[data-room]")?.dataset.room;
const hasKeyboard = matchMedia("(pointer: fine)").matches;

/** @typedef {{ name: string, mention: string }} Member */
/** @type {Promise<Member[]> | undefined} */
let everyone;

/**
 * @param {string} [cursor]
 * @returns {Promise<Member[]>}
 */
async function members(cursor) {
  const page = await call("list_channel_members", { channelId: room, limit: 1000, cursor });
  return [
    ...page.members,
    ...(page.hasMore ? await members(page.cursor) : [{ name: "Everyone in this room", mention: "@channel" }]),
  ];
}

/** @param {Element} part */
const composerOf = (part) => /** @type {HTMLElement} */ (part.closest(".composer"));
/** @param {Element} part */
const listOf = (part) => /** @type {HTMLElement} */ (one(".suggestions", composerOf(part)));
/** @param {Element} part */
const boxOf = (part) => /** @type {HTMLTextAreaElement} */ (one("textarea", composerOf(part)));
/** @param {HTMLTextAreaElement} box */
const typedName = (box) => /(?<![\w/])@([\p{L}\p{N}-]*)$/u.exec(box.value.slice(0, box.selectionStart))?.[1];

/**
 * @param {HTMLTextAreaElement} box
 * @param {Element | undefined} chosen
 */
function highlight(box, chosen) {
  for (const option of listOf(box).children) option.ariaSelected = String(option === chosen);
  listOf(box).hidden = !chosen;
  if (chosen) box.setAttribute("aria-activedescendant", chosen.id);
  else box.removeAttribute("aria-activedescendant");
}

/** @param {HTMLTextAreaElement} box */
async function suggest(box) {
  const known =
    typedName(box) === undefined ? [] : await (everyone ??= members()).catch(() => ((everyone = undefined), []));
  const [typed, list] = [typedName(box)?.toLowerCase(), listOf(box)];
  const fits = known.filter(
    ({ name, mention }) =>
      typed !== undefined && `${mention.replace("@", " ")} ${name}`.toLowerCase().includes(` ${typed}`),
  );
  const options = fits.slice(0, MOST_SUGGESTIONS).map(({ name, mention }, n) => {
    const option = Object.assign(document.createElement("li"), {
      id: `${list.id}-${n}`,
      role: "option",
      textContent: `${mention} `,
    });
    option.dataset.mention = mention;
    option.append(Object.assign(document.createElement("span"), { className: "quiet", textContent: name }));
    return option;
  });
  list.replaceChildren(...options);
  highlight(box, options[0]);
}

/** @param {HTMLElement} option */
function complete(option) {
  const box = boxOf(option);
  box.setRangeText(
    `${option.dataset.mention} `,
    box.selectionStart - (typedName(box) ?? "").length - 1,
    box.selectionStart,
    "end",
  );
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

/** @typedef {{ body: string, files: { id: string, name: string }[] }} Draft */

/** It is of this sign-in alone, since someone else may use the tab next. */
const draftKey = (/** @type {Element} */ part) => `${csrf} ${composerOf(part).id}`;

/**
 * @param {Element} part
 * @returns {Draft}
 */
function draftOf(part) {
  const chosen = /** @type {HTMLInputElement[]} */ (all(".uploads :checked", composerOf(part)));
  return { body: boxOf(part).value, files: chosen.map(({ value, title }) => ({ id: value, name: title })) };
}

const keepDraft = (/** @type {Element} */ part) =>
  sessionStorage.setItem(draftKey(part), JSON.stringify(draftOf(part)));

/**
 * Puts it ahead of what is there.
 * @param {Element} part
 * @param {Draft} draft
 */
function restore(part, { body, files }) {
  boxOf(part).value = [body, boxOf(part).value].filter(Boolean).join("\n");
  for (const { id, name } of files)
    addChip(part, name).prepend(
      Object.assign(document.createElement("input"), { type: "checkbox", value: id, title: name, checked: true }),
    );
  keepDraft(part);
}

/**
 * @param {Element} part
 * @param {string} name
 */
function addChip(part, name) {
  const chip = Object.assign(document.createElement("label"), { className: "check", textContent: name });
  one(".uploads", composerOf(part))?.append(chip);
  return chip;
}

/**
 * @param {Element} part
 * @param {Iterable<File>} files
 */
function attach(part, files) {
  for (const file of files) {
    const waiting = addChip(part, `${file.name}…`);
    post(`${base}/c/${room}/files?name=${encodeURIComponent(file.name)}`, file)
      .then(
        ({ id, name }) => restore(part, { body: "", files: [{ id, name }] }),
        (error) => report(composerOf(part), `${file.name}: ${error.message}`),
      )
      .finally(() => waiting.remove());
  }
}

/** @type {WeakMap<HTMLElement, Draft[]>} What each composer has yet to send, in order. */
const outboxes = new WeakMap();

/** @param {HTMLFormElement} form */
async function submit(form) {
  const [draft, outbox] = [draftOf(form), outboxes.get(form) ?? []];
  if (one(".uploads label:not(:has(input))", form)) return report(form, "A file is still on its way.");
  if (!draft.body.trim() && draft.files.length === 0) return;
  boxOf(form).value = "";
  for (const part of all(".uploads, [role=alert]", form)) part.replaceChildren();
  keepDraft(form);
  outboxes.set(form, outbox);
  if (outbox.push(draft) > 1) return;
  form.classList.add("unsaved");
  try {
    for (; outbox.length > 0; outbox.shift()) {
      await send(form, { ...declared(form), body: outbox[0].body, fileIds: outbox[0].files.map(({ id }) => id) });
      one(".feed", composerOf(form).parentElement ?? document)?.scrollTo(0, 0);
      refresh("main");
    }
  } catch (error) {
    for (const unsent of outbox.splice(0).reverse()) restore(form, unsent);
    return report(form, error);
  } finally {
    form.classList.remove("unsaved");
  }
  if (form.dataset.then) location.assign(form.dataset.then);
}

on("submit", ".composer form", (form, event) => (event.preventDefault(), submit(form)));
on("input", ".composer", keepDraft);
on("input", BOX, suggest);
on("focusin", BOX, () => (everyone = undefined));
on("focusout", BOX, (box) => highlight(box, undefined));
on("keydown", `${BOX}, [data-sends]`, (box, event) => {
  const options = box.matches(BOX) && !listOf(box).hidden ? all("li", listOf(box)) : [];
  const at = options.findIndex((option) => option.ariaSelected === "true");
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.isComposing) return;
  else if (at >= 0 && step) highlight(box, options.at((at + step) % options.length));
  else if (at >= 0 && ["Enter", "Tab"].includes(event.key)) complete(options[at]);
  else if (at >= 0 && event.key === "Escape") highlight(box, undefined);
  else if (event.key === "Enter" && !event.shiftKey && hasKeyboard) box.form.requestSubmit();
  else return;
  event.preventDefault();
});
on("pointerdown", ".suggestions li", (option, event) => (event.preventDefault(), complete(option)));
on("click", "[data-attach]", (button) => one("[type=file]", composerOf(button))?.click());
on("change", ".composer [type=file]", (picker) => (attach(picker, picker.files), (picker.value = "")));
on("paste", BOX, (box, { clipboardData }) => attach(box, clipboardData?.files ?? []));
on("dragover", ".composer", (_, event) => event.preventDefault());
on("drop", ".composer", (composer, event) => {
  if (!event.dataTransfer?.files.length) return;
  event.preventDefault();
  attach(composer, event.dataTransfer.files);
});

for (const composer of all(".composer")) {
  boxOf(composer).value = "";
  restore(composer, JSON.parse(sessionStorage.getItem(draftKey(composer)) ?? '{"body": "", "files": []}'));
}
if (hasKeyboard && !one(".target, [data-opens]")) all(BOX).at(-1)?.focus();
