// Signing in, setting up and joining. The address's fragment names the step, and holds the link's token.

import { all, on, one, post, report } from "./page.js";

const token = () => location.hash.split("=")[1];

/** @type {(path: string, body: object, headers?: Record<string, string>) => Promise<any>} */
const api = (path, body, headers) => post(`/api/v1/${path}`, body, headers).then((answer) => answer.data ?? answer);

/** @typedef {{ accessToken: string, refreshToken: string }} Tokens */

/**
 * @param {Tokens} tokens
 * @param {string} path
 */
async function enter({ accessToken, refreshToken }, path) {
  await post("/session", { accessToken, refreshToken });
  location.replace(path);
}

/**
 * Gives the link's token to an action that names a workspace, and goes to a page of that one.
 * @param {string} action
 * @param {Tokens} tokens
 * @param {string} page
 */
async function follow(action, tokens, page) {
  const found = await api(`actions/${action}`, { token: token() }, { authorization: `Bearer ${tokens.accessToken}` });
  return enter(tokens, `/w/${found.workspaceId}${page}`);
}

const openGift = (/** @type {Tokens} */ tokens) => follow("open_founder_gift", tokens, "/settings/budgets");

/** @param {string} text */
function finish(text) {
  history.replaceState(null, "", "/login");
  show("login");
  one("#notice")?.replaceChildren(text);
}

/** Only one of this site's own pages. */
const wanted = () => /^\/(w|admin)\/.*/.exec(new URLSearchParams(location.search).get("next") ?? "")?.[0] ?? "/";

/** @type {Record<string, (fields: object) => Promise<unknown>>} */
const steps = {
  login: async (fields) => enter(await api("auth/login", fields), wanted()),
  setup: async (fields) => enter(await api("auth/setup", { ...fields, token: token() }), "/?setup=1"),
  invite: async (fields) => enter(await api("auth/register", { ...fields, inviteToken: token() }), "/"),
  register: async (fields) => enter(await api("auth/register", fields), "/?setup=1"),
  accept: (fields) => api("auth/login", fields).then((tokens) => follow("accept_invitation", tokens, "")),
  gift: (fields) => api("auth/register", { ...fields, giftToken: token() }).then(openGift),
  claim: (fields) => api("auth/login", fields).then(openGift),
  forgot: (fields) =>
    api("auth/forgot-password", fields).then(() => finish("If an account has that address, a link is on its way.")),
  reset: (fields) =>
    api("auth/reset-password", { ...fields, token: token() }).then(() =>
      finish("Your password is changed. Sign in with it."),
    ),
  verify: () => api("auth/verify-email", { token: token() }).then(() => finish("Your address is confirmed.")),
};

/** @param {string} step */
function show(step) {
  for (const form of all("form")) form.hidden = form.id !== `step-${Object.hasOwn(steps, step) ? step : "login"}`;
  one("form:not([hidden]) input")?.focus();
}

const showNamed = () => show(location.hash.slice(1).split("=")[0]);
addEventListener("hashchange", showNamed);
on("click", "[data-step]", ({ dataset }, event) => (event.preventDefault(), show(dataset.step)));
on("submit", "form", async (form, event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  await steps[form.id.replace("step-", "")](fields).catch((error) => report(form, error));
  form.ariaBusy = null;
});
showNamed();
