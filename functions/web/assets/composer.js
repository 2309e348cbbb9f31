// Writing a message: Enter sends, @ completes, files upload at once, and a draft outlives the page.

import { all, base, call, on, one, post, report } from "./page.js";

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

/**
 * @param {Element} part
 * @param {Iterable<File>} files
 */
function attach(part, files) {
  for (const file of files) {
    const chip = Object.assign(document.createElement("label"), {
      className: "check uploading",
      textContent: `${file.name}…`,
    });
    one(".uploads", composerOf(part))?.append(chip);
    post(`${base}/c/${room}/files?name=${encodeURIComponent(file.name)}`, file).then(
      ({ id }) => {
        chip.classList.remove("uploading");
        chip.replaceChildren(
          Object.assign(document.createElement("input"), {
            type: "checkbox",
            name: "fileIds",
            value: id,
            checked: true,
          }),
          file.name,
        );
      },
      (error) => (chip.remove(), report(composerOf(part), `${file.name}: ${error.message}`)),
    );
  }
}

on("input", BOX, (box) => {
  sessionStorage.setItem(composerOf(box).id, box.value);
  suggest(box);
});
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

// Ahead of the handler that sends.
addEventListener(
  "submit",
  (event) => {
    const form = /** @type {HTMLElement} */ (event.target);
    if (!composerOf(form) || (!one(".uploading", form) && (boxOf(form).value.trim() || one(":checked", form)))) return;
    if (one(".uploading", form)) report(form, "A file is still on its way.");
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);
document.addEventListener("done", (event) => {
  const { target: form, detail: sent } = /** @type {CustomEvent & { target: HTMLElement }} */ (event);
  if (!composerOf(form)) return;
  // What was typed while it was on its way stays.
  const box = boxOf(form);
  if (box.value.startsWith(sent.body ?? "")) box.value = box.value.slice(sent.body?.length);
  sessionStorage.setItem(composerOf(form).id, box.value);
  for (const chip of all(".uploads label:not(.uploading)", form)) chip.remove();
  const feed = one(".feed", composerOf(form).parentElement ?? document);
  feed?.scrollTo(0, 0);
});

for (const composer of all(".composer")) boxOf(composer).value ||= sessionStorage.getItem(composer.id) ?? "";
if (hasKeyboard && !one(".target, [data-opens]")) all(BOX).at(-1)?.focus();
