// What every other module needs: the page's elements, calls to the server, and a way to say something.

/**
 * @param {string} selector
 * @param {ParentNode} within
 */
export const all = (selector, within = document) => [
  .../** @type {NodeListOf<HTMLElement>} */ (within.querySelectorAll(selector)),
];

/**
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {HTMLElement | null}
 */
export const one = (selector, within = document) => within.querySelector(selector);

/**
 * Handles an event for each element that matches, now or after the page is drawn again.
 * @template {keyof DocumentEventMap} Type
 * @param {Type} type
 * @param {string} selector
 * @param {(element: any, event: DocumentEventMap[Type]) => void} handle
 */
export function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element) handle(element, event);
  });
}

export const { base = "", csrf = "none" } = one("#app")?.dataset ?? {};

/** The server's own answer, as against a connection that failed. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {{ message: string, details?: any }} error
   */
  constructor(status, { message, details }) {
    super(message);
    this.status = status;
    this.details = details;
  }
}

/**
 * @param {string} path
 * @param {object | Blob} body
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
export async function post(path, body, headers) {
  const options = {
    method: "POST",
    // With its own type, API Gateway would take a file such as a CSV for UTF-8.
    headers: {
      "x-csrf-token": csrf,
      "content-type": body instanceof Blob ? "application/octet-stream" : "application/json",
      ...headers,
    },
    body: body instanceof Blob ? body : JSON.stringify(body),
  };
  const [response, answer] = await fetch(path, options)
    .then(async (response) => [response, await response.json()])
    .catch(() => Promise.reject(new Error("Trama could not be reached. Nothing is lost; try again.")));
  if (!response.ok) throw new Refusal(response.status, answer.error ?? answer);
  return answer;
}

/**
 * @param {string} operation
 * @param {object} input
 */
export const call = (operation, input) => post(`${base}/do/${operation}`, input);

let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  one("#toast")?.replaceChildren(text);
  clearTimeout(toastTimer);
  toastTimer = window.setTimeout(() => one("#toast")?.replaceChildren(), 2000 + text.length * 50);
}

/**
 * In a form's own place for it, if it has one.
 * @param {HTMLElement} source
 * @param {unknown} error
 */
export function report(source, error) {
  const [place, text] = [one("[role=alert]", source), error instanceof Error ? error.message : String(error)];
  if (place) place.textContent = text;
  else toast(text);
}
