// Offers the room in view to the browser's agent, with the person's own session, for as long as the page is shown.

import { base, one, post } from "./page.js";
import { refresh } from "./refresh.js";

const { modelContext } = /** @type {{ modelContext?: { registerTool(tool: object, options: object): unknown } }} */ (
  document
);
const room = one("[data-room]")?.dataset.room;

async function register() {
  const [path, leaving] = [`${base}/c/${room}/tools`, new AbortController()];
  addEventListener("pagehide", () => leaving.abort(), { once: true });
  document.addEventListener("drawn", () => one("[data-room]") || leaving.abort(), { signal: leaving.signal });
  const response = await fetch(path);
  for (const { name, description, inputSchema, annotations } of response.ok ? await response.json() : []) {
    const execute = (/** @type {object} */ input) =>
      post(`${path}/${name}`, input ?? {}).then(
        (output) => (annotations.readOnlyHint || refresh("main"), output),
        ({ message }) => ({ error: { message } }),
      );
    modelContext?.registerTool({ name, description, inputSchema, annotations, execute }, { signal: leaving.signal });
  }
}

if (modelContext && room) {
  register();
  addEventListener("pageshow", ({ persisted }) => persisted && register());
}
