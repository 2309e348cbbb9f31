// Keeps a reader's place in a room or a thread that they have scrolled back in.

import { all, one } from "./page.js";

/** In pixels. Any nearer to its end, a feed follows what comes. */
const NEAR_THE_END = 40;

/**
 * Adds to the new drawing the messages that have dropped off its start. Gives what to do once it is on the page.
 * @param {HTMLElement} fresh
 */
export function holdPlaces(fresh) {
  const held = all(".feed")
    .filter((feed) => feed.scrollTop < -NEAR_THE_END)
    .map((feed) => {
      const list = one(`#${feed.parentElement?.id} .feed > div`, fresh);
      const [shown, drawn] = [all(".message", feed), list ? all(".message", list) : []];
      const shared = drawn.find(({ id }) => shown.some((message) => message.id === id));
      const old = shown.find(({ id }) => id === shared?.id);
      // With nothing in common, the feed stays as it is until the reader is back at its end.
      if (!shared || !old) list?.replaceWith(feed.children[0].cloneNode(true));
      else {
        while (shared.previousSibling) shared.previousSibling.remove();
        const earlier = [...feed.children[0].children];
        shared.before(...earlier.slice(0, earlier.indexOf(old)).map((element) => element.cloneNode(true)));
      }
      const anchor = shown.find((message) => message.getBoundingClientRect().bottom > feed.getBoundingClientRect().top);
      return { feed, anchor, top: anchor?.getBoundingClientRect().top ?? 0 };
    });
  return () => {
    for (const { feed, anchor, top } of held)
      if (anchor?.isConnected) feed.scrollTop += anchor.getBoundingClientRect().top - top;
  };
}
