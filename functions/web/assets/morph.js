// Makes an element like its new drawing while changing as little as it can, so that focus, scroll and typing stay.

/** The reader's own doing, which the server knows nothing of. */
const KEPT_ATTRIBUTES = ["open", "aria-busy", "data-first-unread", "data-by-keys"];

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element && node.getAttribute("id")) || "";

/**
 * @param {Node} old
 * @param {Node} fresh
 */
export function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("[data-keep], dialog[open]") || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !KEPT_ATTRIBUTES.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }

  // What has gone is removed first, so that nothing which stays has to move and lose its focus.
  const wanted = new Set([...fresh.childNodes].map(keyOf));
  for (const child of [...old.childNodes]) if (keyOf(child) && !wanted.has(keyOf(child))) child.remove();
  const unused = [...old.childNodes];
  for (const [n, child] of [...fresh.childNodes].entries()) {
    const at = unused.findIndex((other) => keyOf(other) === keyOf(child) && other.nodeName === child.nodeName);
    const isKeyed = keyOf(child) !== "";
    // One without a key is matched only up to the next that has one.
    if (at < 0 || (!isKeyed && unused.slice(0, at).some(keyOf))) {
      old.insertBefore(child, old.childNodes[n] ?? null);
      continue;
    }
    const [match] = unused.splice(at, 1);
    for (const skipped of unused.slice(0, at).filter((other) => !keyOf(other))) {
      skipped.remove();
      unused.splice(unused.indexOf(skipped), 1);
    }
    if (match !== old.childNodes[n]) old.insertBefore(match, old.childNodes[n] ?? null);
    morph(match, child);
  }
  for (const child of unused) child.remove();
}
