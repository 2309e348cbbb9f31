// Dialogs, and the small conveniences in them: copying, and filtering a list.

import { all, on, one, toast } from "./page.js";

/**
 * @param {string} id
 * @param {Record<string, string>} values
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
one("#secret")?.addEventListener("close", () => one("#secret-text")?.replaceChildren());
