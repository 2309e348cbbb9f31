// Turns forms and buttons into calls of operations, as `parts/forms.rs` declares them, and works the dialogs.

import { Refusal, all, call, on, one, report, toast } from "./page.js";
import { redraw } from "./refresh.js";

/** @typedef {Record<string, any>} Input */

/** @param {HTMLElement | null | undefined} element */
const declared = (element) => JSON.parse(element?.dataset.input ?? "{}");

/** @param {HTMLInputElement} field */
function isChanged(field) {
  if (field instanceof HTMLSelectElement)
    return [...field.options].some(
      (option) => option.selected && !option.defaultSelected && (option.index > 0 || !!one("[selected]", field)),
    );
  return field.type === "checkbox" ? field.checked !== field.defaultChecked : field.value !== field.defaultValue;
}

/**
 * A name with dots makes nested fields, and one that begins with `_` only steers the form.
 * @param {HTMLFormElement} form
 * @param {Input} input
 */
function addFields(form, input) {
  for (const field of /** @type {HTMLInputElement[]} */ (all("[name]:not(:disabled, [name^=_])", form))) {
    // So that an edit does not undo what someone else has changed meanwhile.
    if (form.matches(".changes") && !isChanged(field)) continue;
    const path = field.name.split(".");
    const key = path.pop() ?? "";
    const holder = path.reduce((outer, name) => (outer[name] ??= {}), input);
    if (field.type === "checkbox" && field.hasAttribute("value"))
      holder[key] = [...(holder[key] ?? []), ...(field.checked ? [field.value] : [])];
    else if (field.type === "checkbox") holder[key] = field.checked;
    else if (field.value !== "") holder[key] = field.type === "number" ? Number(field.value) : field.value;
    else if (field.dataset.blank) holder[key] = field.dataset.blank === "null" ? null : "";
  }
  return input;
}

/** @type {WeakMap<HTMLElement, { text: string, key: string }>} What was last sent, while its outcome is unknown. */
const unanswered = new WeakMap();

/**
 * The same input gets the same key until the server has answered, so trying again never does a thing twice.
 * @param {HTMLElement} source
 * @param {Input} input
 */
function retryKey(source, input) {
  const text = JSON.stringify(input);
  if (unanswered.get(source)?.text !== text)
    unanswered.set(source, { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") });
  return unanswered.get(source)?.key;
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
  const { do: operation = "", ask, followUp } = source.dataset;
  const form = source instanceof HTMLFormElement ? source : undefined;
  if (source.ariaBusy || (ask && !confirm(ask))) return void (form?.matches(".instant") && form.reset());
  source.ariaBusy = "true";
  one("[role=alert]", source)?.replaceChildren();
  try {
    const output = await call(operation, { ...input, requestId: retryKey(source, input) });
    if (followUp) await call(.../** @type {[string, Input]} */ (JSON.parse(filled(followUp, output))));
    unanswered.delete(source);
    source.ariaBusy = null;
    source.dispatchEvent(new CustomEvent("done", { bubbles: true, detail: input }));
    await conclude(source, output);
  } catch (error) {
    source.ariaBusy = null;
    if (error instanceof Refusal && error.status < 500) unanswered.delete(source);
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
  } else if (then) return location.assign(filled(then, output));
  await Promise.all([redraw("main"), source.closest(".composer") || redraw("sidebar")]);
  if (source instanceof HTMLFormElement && !source.closest(".composer")) {
    source.reset();
    showRelevantFields();
    if (!dialog) toast("Saved");
  }
}

/**
 * Puts the other writer's text beside this one's. The next save is then made in knowledge of it.
 * @param {HTMLElement} form
 * @param {{ body: string, updated_at: string } | undefined} theirs
 */
function showConflict(form, theirs) {
  const side = one("[data-conflict]", form);
  if (!side || !theirs) return;
  side.hidden = false;
  one("textarea", side)?.replaceChildren(theirs.body);
  one("[name=expectedUpdatedAt]", form)?.setAttribute("value", theirs.updated_at);
  return "Someone else saved this doc while you were writing. Bring over what you want of theirs, and save again.";
}

export function showRelevantFields() {
  for (const group of /** @type {HTMLFieldSetElement[]} */ (all("fieldset[data-when]"))) {
    const [name, value] = group.dataset.when?.split("=") ?? [];
    const choice = /** @type {HTMLSelectElement | undefined} */ (group.form?.elements.namedItem(name));
    group.hidden = group.disabled = choice?.value !== value;
  }
}

/**
 * @param {string} id
 * @param {Input} values
 */
export function open(id, values = {}) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById(id));
  for (const field of /** @type {HTMLInputElement[]} */ (all("[name]", dialog)))
    if (field.name in values) field.value = values[field.name];
  for (const alert of all("[role=alert]", dialog)) alert.replaceChildren();
  dialog.showModal();
}

/** @param {string} text */
const copy = (text) =>
  navigator.clipboard?.writeText(text).then(
    () => true,
    () => false,
  );

on("submit", "form[data-do]", (form, event) => {
  event.preventDefault();
  perform(form, addFields(form, { ...declared(form), ...declared(event.submitter) }));
});
on("click", "button[data-do]", (button) => perform(button, declared(button)));
on("change", "form", (form) => (form.matches(".instant") ? form.requestSubmit() : showRelevantFields()));
on("click", "[data-open]", ({ dataset }) => open(dataset.open, JSON.parse(dataset.fill ?? "{}")));
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("click", "[data-copy]", async (button) => {
  const source = /** @type {HTMLElement} */ (document.getElementById(button.dataset.copy));
  getSelection()?.selectAllChildren(source);
  if (await copy(source.innerText)) button.closest("dialog").close();
});
on("click", "[data-copy-link]", async ({ dataset }) => {
  const link = location.origin + dataset.copyLink;
  toast((await copy(link)) ? "Link copied" : link);
});
on("input", "[data-filter]", ({ dataset, value }) => {
  for (const choice of all(`#${dataset.filter} > *`))
    choice.hidden = !choice.textContent?.toLowerCase().includes(value.trim().toLowerCase());
});
on("input", "form.guarded", (form) => form.classList.add("unsaved"));
one("#secret")?.addEventListener("close", () => one("#secret-text")?.replaceChildren());
addEventListener("beforeunload", (event) => one(".unsaved") && event.preventDefault());
