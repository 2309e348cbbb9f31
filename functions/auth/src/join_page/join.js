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
  return answer;
}

const link = new URLSearchParams(location.hash.slice(1));
const [token, inviteToken] = [link.get("setup"), link.get("invite")];
const form = /** @type {HTMLFormElement} */ (element("form"));
element("#workspace").hidden = !token;

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
  element("[role=alert]").textContent = "";
  form.inert = true;
  try {
    const { data } = await (token ? post("auth/setup", { ...fields, token }) : post("auth/register", { ...fields, inviteToken }));
    form.hidden = true;
    const scopes = [data.user.isAdmin ? "workspace:admin" : "workspace:write"];
    const made = await post("actions/create_connection", { name: "First token", scopes }, { authorization: `Bearer ${data.accessToken}` });
    element("pre").textContent = `export TOKEN=${made.token}\ncurl ${location.origin}/api/v1/me -H "Authorization: Bearer $TOKEN"`;
    element("section").hidden = false;
  } catch (error) {
    element("[role=alert]").textContent = /** @type {Error} */ (error).message;
  }
  form.inert = false;
});
