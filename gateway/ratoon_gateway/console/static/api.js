// What every page's script needs: calls to the REST API, errors, and keys.

const { api, base, csrf, offline } = document.body.dataset;
const error = document.querySelector("#error");

export async function request(url, options) {
  const response = await fetch(url, options).catch(() => { throw new Error(offline); });
  if (response.status === 401 || response.redirected) location.assign(`${base}/sign-in`);
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).detail ?? offline);
}

export async function call(path, body) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": csrf };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : {};
  return (await request(`${api}/${path}`, options)).json();
}

export function showError(cause) {
  error.textContent = cause?.message ?? "";
  error.hidden = !cause;
}

// A button with data-key does what that key does, so a tablet can do all that a keyboard can.
export function bind(act) {
  const attempt = async (key, event) => {
    try { await act(key, event); } catch (cause) { showError(cause); }
  };
  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-key]");
    if (button) { button.blur(); attempt(button.dataset.key, event); }
  });
  document.addEventListener("keydown", (event) => {
    // A key that is held down must not review photos that nobody has seen.
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || document.querySelector("dialog[open]")) return;
    if (event.key === "/") event.preventDefault();
    attempt(event.key.toLowerCase(), event);
  });
}
