// One WebSocket for each topic that the page names. A ring has no content; it has a region drawn again.

import { all } from "./page.js";
import { refresh } from "./refresh.js";

/** Under the minute after which many proxies close a silent connection. */
const HEARTBEAT = 50_000;
/** Any post in any public room rings the commons, and each drawing is paid for. So the pause grows while it rings. */
const COMMONS_PAUSES = [10_000, 30_000, 60_000];
const LONGEST_PAUSE = 15_000;

/** @type {Set<string>} */
const held = new Set();

/**
 * @param {string} topic
 * @param {number} pause before the next try, if this one fails
 */
function listen(topic, pause = 500) {
  // Each drawing brings a new key, and none once access is lost.
  const bell = () => all("[data-bell]").find((element) => element.dataset.bell === topic)?.dataset;
  const ring = () =>
    Promise.all((bell()?.region?.split(" ") ?? []).map((region) => refresh(/** @type {any} */ (region))));
  const url = bell()?.url;
  if (!url) return void held.delete(topic);
  held.add(topic);
  const socket = new WebSocket(url);
  const send = (/** @type {string} */ event, to = topic) =>
    socket.send(JSON.stringify({ topic: to, event, payload: {}, ref: event }));
  let [isAnswered, isWaiting, rungAt, streak] = [true, false, 0, 0];
  let beating = setTimeout(beat, HEARTBEAT);
  function beat() {
    // A dead connection would take minutes to finish closing.
    if (!isAnswered || socket.readyState !== WebSocket.OPEN) return again();
    [isAnswered, beating] = [false, setTimeout(beat, HEARTBEAT)];
    send("heartbeat", "phoenix");
  }
  function again() {
    clearTimeout(beating);
    socket.onclose = socket.onmessage = null;
    socket.close();
    setTimeout(
      () => ring().then(() => listen(topic, Math.min(pause * 2, LONGEST_PAUSE))),
      pause * (0.5 + Math.random()),
    );
  }
  socket.onopen = () => send("phx_join");
  socket.onclose = again;
  socket.onmessage = ({ data }) => {
    // Only a silent socket needs a heartbeat, each of which is paid for on AWS.
    clearTimeout(beating);
    [isAnswered, beating] = [true, setTimeout(beat, HEARTBEAT)];
    if (JSON.parse(data).ref === "heartbeat") return;
    // The reply to joining counts as a ring, for whatever happened before it.
    pause = 500;
    // A hidden tab keeps up only with the inbox, whose count is in its title, and is drawn when it is shown.
    if (isWaiting || (document.hidden && !topic.includes(":inbox:"))) return;
    const wait = topic.includes(":commons:") ? rungAt + COMMONS_PAUSES[streak] - Date.now() : 0;
    streak = wait > 0 ? Math.min(streak + 1, COMMONS_PAUSES.length - 1) : 0;
    isWaiting = true;
    setTimeout(() => {
      [isWaiting, rungAt] = [false, Date.now()];
      ring();
    }, wait);
  };
}

export function listenToBells() {
  for (const { dataset } of all("[data-bell]")) if (dataset.bell && !held.has(dataset.bell)) listen(dataset.bell);
}
