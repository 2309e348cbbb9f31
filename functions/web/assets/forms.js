// Turns forms and buttons into calls of operations, as `parts/forms.rs` declares them.

import { open } from "./dialogs.js";
import { Refusal, all, call, on, one, report, toast } from "./page.js";
import { redraw } from "./refresh.js";

/** @typedef {Record<string, any>} Input */

/** @param {HTMLElement | null | undefined} element */
export const declared = (element) => JSON.parse(element?.dataset.input ?? "{}");

/** @param {HTMLInputElement} field */
function isChanged(field) {
  if (field instanceof HTMLSelectElement)
    return (
      field.selectedIndex !==
      Math.max(
        0,
        [...field.options].findIndex((option) => option.defaultSelected),
      )
    );
  return field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
}

/**
 * Those that have changed, each with the others of its list or its object, and with those that it has brought into view.
 * @param {HTMLInputElement[]} fields
 */
function changesAmong(fields) {
  const groupOf = (/** @type {string} */ name) => name.split(/[.=]/)[0];
  const changed = new Set(fields.filter(isChanged).map(({ name }) => groupOf(name)));
  const isSent = (/** @type {HTMLInputElement} */ field) =>
    field.type === "hidden" ||
    changed.has(groupOf(field.name)) ||
    changed.has(groupOf(field.closest("[data-when]")?.getAttribute("data-when") ?? ""));
  return changed.size > 0 ? fields.filter(isSent) : undefined;
}

/**
 * A name with dots makes nested fields, and one that begins with `_` only steers the form.
 * @param {HTMLInputElement[]} fields
 * @param {Input} input
 */
function addFields(fields, input) {
  for (const field of fields.filter(({ name }) => !name.startsWith("_"))) {
    const path = field.name.split(".");
    const key = path.pop() ?? "";
    const holder = path.reduce((outer, name) => (outer[name] ??= {}), input);
    if (field.type === "checkbox" && field.hasAttribute("value"))
      holder[key] = [...(holder[key] ?? []), ...(field.checked ? [field.value] : [])];
    else if (field.type === "checkbox") holder[key] = field.checked;
    else if (field.dataset.prefix && /^[^a-z]/i.test(field.value.trim()))
      holder[key] = field.dataset.prefix + field.value.trim();
    else if (field.value !== "") holder[key] = field.type === "number" ? Number(field.value) : field.value;
    else if (field.dataset.blank) holder[key] = field.dataset.blank === "null" ? null : "";
  }
  return input;
}

/** The 32 digits of a UUID. `crypto.randomUUID` is missing over plain HTTP. */
const randomId = () => [...crypto.getRandomValues(new Uint8Array(32))].map((byte) => (byte % 16).toString(16)).join("");

/** @type {WeakMap<HTMLElement, { text: string, key: string }>} What was last sent, while its outcome is unknown. */
const unanswered = new WeakMap();

/**
 * The same input gets the same retry key until the server has answered, so trying again never does a thing twice.
 * @param {HTMLElement} source
 * @param {Input} input
 */
export async function send(source, input) {
  const text = JSON.stringify(input);
  if (unanswered.get(source)?.text !== text) unanswered.set(source, { text, key: randomId() });
  try {
    const output = await call(source.dataset.do ?? "", { ...input, requestId: unanswered.get(source)?.key });
    unanswered.delete(source);
    return output;
  } catch (error) {
    if (error instanceof Refusal && error.status < 500) unanswered.delete(source);
    throw error;
  }
}

/**
 * @param {string} text
 * @param {Input} output
 */
const filled = (text, output) => text.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(output[name]));

/**
 * @param {HTMLElement} source
 * @param {Input} input
 */
async function perform(source, input) {
  const { ask, followUp } = source.dataset;
  const form = source instanceof HTMLFormElement ? source : undefined;
  if (source.ariaBusy || (ask && !confirm(ask))) return void (form?.matches(".instant") && form.reset());
  source.ariaBusy = "true";
  one("[role=alert]", source)?.replaceChildren();
  try {
    const output = await send(source, input);
    if (followUp) await call(.../** @type {[string, Input]} */ (JSON.parse(filled(followUp, output))));
    source.ariaBusy = null;
    await conclude(source, output);
  } catch (error) {
    source.ariaBusy = null;
    if (form?.matches(".instant")) form.reset();
    report(source, (error instanceof Refusal && showConflict(source, error.details)) || error);
  }
}

/**
 * @param {HTMLElement} source
 * @param {Input} output
 */
async function conclude(source, output) {
  const { then, secret } = source.dataset;
  const secrets = (secret?.split(" ") ?? []).map((name) => output[name]).filter(Boolean);
  const dialog = source.closest("dialog");
  source.classList.remove("unsaved");
  dialog?.close();
  if (secrets.length > 0) {
    one("#secret-text")?.replaceChildren(secrets.join("\n"));
    open("secret");
  } else if (then) return location.assign(then === "{url}" ? output.url : filled(then, output));
  const focused = source.contains(document.activeElement) ? document.activeElement?.ariaLabel : undefined;
  await Promise.all([redraw("main"), redraw("sidebar")]);
  // A task that has changed its column is a new element.
  if (focused && !source.isConnected) one(`[aria-label="${CSS.escape(focused)}"]`)?.focus();
  if (source instanceof HTMLFormElement) {
    source.removeAttribute("data-by-keys");
    source.reset();
    showRelevantFields();
    if (!dialog) toast("Saved");
  }
}

/**
 * Puts the other writer's text beside this one's. The next save is then made in knowledge of it.
 * @param {HTMLElement} form
 * @param {{ title: string, body: string, updated_at: string } | undefined} theirs
 */
function showConflict(form, theirs) {
  const side = one("[data-conflict]", form);
  if (!side || !theirs) return;
  side.hidden = false;
  one("textarea", side)?.replaceChildren(theirs.body);
  one("[name=expectedUpdatedAt]", form)?.setAttribute("value", theirs.updated_at);
  return `Someone else saved this doc, as “${theirs.title}”, while you were writing. Bring over what you want of theirs, and save again.`;
}

export function showRelevantFields() {
  for (const group of /** @type {HTMLFieldSetElement[]} */ (all("fieldset[data-when]"))) {
    const [name, value] = group.dataset.when?.split("=") ?? [];
    const choice = /** @type {HTMLSelectElement | undefined} */ (group.form?.elements.namedItem(name));
    group.hidden = group.disabled = choice?.value !== value;
  }
}

on("submit", "form[data-do]:not(.composer *)", (form, event) => {
  event.preventDefault();
  const fields = /** @type {HTMLInputElement[]} */ (all("[name]:not(:disabled)", form));
  const sent = form.matches(".changes") ? changesAmong(fields) : fields;
  if (sent) perform(form, addFields(sent, { ...declared(form), ...declared(event.submitter) }));
  else conclude(form, {});
});
on("click", "button[data-do]", (button) => perform(button, declared(button)));
on(
  "keydown",
  ".instant select",
  ({ form }, { key }) => /^(Arrow.*|Home|End|Page.*|\S)$/.test(key) && form.toggleAttribute("data-by-keys", true),
);
on("pointerdown", ".instant select", ({ form }) => form.removeAttribute("data-by-keys"));
on("change", "form", (form) =>
  form.matches(".instant:not([data-by-keys])") ? form.requestSubmit() : showRelevantFields(),
);
on("input", "form.guarded", (form) => form.classList.add("unsaved"));
addEventListener("beforeunload", (event) => one(".unsaved") && event.preventDefault());
