/**
 * @param {string} selector
 * @returns {HTMLElement}
 */
const element = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/**
 * Posts JSON, and throws the API's own message if the call is refused.
 * @param {string} path
 * @param {object} body
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
async function post(path, body, headers) {
  const response = await fetch(`/api/v1/${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error.message);
  return answer.data ?? answer;
}

/**
 * Makes the newcomer a personal token, and shows them a first call.
 * @param {Record<string, string>} headers
 * @param {boolean} isAdmin
 * @returns {Promise<string>}
 */
async function welcome(headers, isAdmin) {
  const scopes = [isAdmin ? "workspace:admin" : "workspace:write"];
  const { token } = await post("actions/create_connection", { name: "First token", scopes }, headers);
  element("pre").textContent = `export TOKEN=${token}\ncurl ${location.origin}/api/v1/me -H "Authorization: Bearer $TOKEN"`;
  return "You are in. This is your personal token and a first call. It is shown only now.";
}

/** @param {{ accessToken: string }} signedIn */
const bearer = ({ accessToken }) => ({ authorization: `Bearer ${accessToken}` });

const [, link = "none", token] = /^#(setup|invite|reset|verify)=(.+)/.exec(location.hash) ?? [];

/**
 * What each form does, and then says.
 * @type {Record<string, (fields: object) => Promise<string>>}
 */
const forms = {
  async register(fields) {
    const signedIn = await (link === "setup"
      ? post("auth/setup", { ...fields, token })
      : post("auth/register", { ...fields, inviteToken: token }));
    return welcome(bearer(signedIn), signedIn.user.isAdmin);
  },
  async accept(fields) {
    const headers = bearer(await post("auth/login", fields));
    const { workspaceId, role } = await post("actions/accept_invitation", { token }, headers);
    return welcome({ ...headers, "x-workspace-id": workspaceId }, ["admin", "owner"].includes(role));
  },
  async reset(fields) {
    await post("auth/reset-password", { ...fields, token });
    return "Your password is changed, and your sign-ins have ended. Revoke any personal token that is in doubt.";
  },
  async forgot(fields) {
    await post("auth/forgot-password", fields);
    return "If an account has that address, a link is on its way.";
  },
  async verify() {
    await post("auth/verify-email", { token });
    return "Your address is confirmed.";
  },
};

for (const part of document.querySelectorAll("[data-for]")) {
  part.toggleAttribute("hidden", !part.getAttribute("data-for")?.split(" ").includes(link));
}
addEventListener("hashchange", () => location.reload());
addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  element("[role=alert]").textContent = "";
  form.inert = true;
  try {
    element("[role=status]").textContent = await forms[form.id](fields);
    element("#forms").hidden = true;
  } catch (error) {
    element("[role=alert]").textContent = /** @type {Error} */ (error).message;
  }
  form.inert = false;
  form.querySelector("button")?.focus();
});
