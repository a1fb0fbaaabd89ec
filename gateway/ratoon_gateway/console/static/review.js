// The review page. The first article in #cases is shown; those after it are loaded and waiting.

import { bind, call, request, showError } from "./api.js";
import { chooseSpecies } from "./search.js";

const AHEAD = 3;
const cases = document.querySelector("#cases");
const said = document.querySelector("#said");
const unfit = document.querySelector("[data-key=x]");
const seen = new Set();
const reviewed = [];
// Requests go one after another, so that an undo follows its review, while the page moves on at once.
let saving = Promise.resolve();
let loading = Promise.resolve();
let unsaved = 0;

async function load(id) {
  const template = document.createElement("template");
  template.innerHTML = await (await request(`${document.body.dataset.base}/cases/${encodeURIComponent(id)}`)).text();
  seen.add(id);
  cases.append(template.content);
}

function refill() {
  loading = loading.then(async () => {
    const count = AHEAD - cases.children.length;
    if (count > 0) {
      const { items } = await call("review-queue/claims", { count, skip: [...seen].slice(-1000) });
      for (const item of items) await load(item.id);
    }
    document.querySelector("#empty").hidden = cases.children.length > 0;
  }).catch(showError);
}

function putBack(article) {
  cases.prepend(article);
  document.querySelector("#empty").hidden = true;
}

function save(work) {
  unsaved += 1;
  saving = saving.then(work).finally(() => { unsaved -= 1; });
}

function decide(article, decision) {
  const body = { ...decision, fit_to_train: unfit.ariaPressed !== "true" };
  leave(article);
  save(async () => {
    try {
      const record = await call(`observations/${article.dataset.id}/reviews`, body);
      reviewed.push(article);
      said.textContent = `${said.dataset[record.state]}${decision.label ? `: ${decision.label}` : ""}`;
      showError(null);
    } catch (cause) {
      putBack(article);
      showError(cause);
    }
  });
}

function leave(article) {
  unfit.ariaPressed = "false";
  article.remove();
  window.scrollTo(0, 0);
  refill();
}

function undo() {
  save(async () => {
    const article = reviewed.at(-1);
    if (!article) return;
    try {
      await call(`observations/${article.dataset.id}/reviews`, { decision: "undo" });
      putBack(reviewed.pop());
      said.textContent = said.dataset.undone;
    } catch (cause) {
      showError(cause);
    }
  });
}

function zoom(figure, x = 0.5, y = 0.5) {
  if (!figure.classList.toggle("zoomed")) return;
  figure.querySelector("img").src = figure.dataset.large;
  figure.scrollTo(x * (figure.scrollWidth - figure.clientWidth), y * (figure.scrollHeight - figure.clientHeight));
}

bind(async (key) => {
  const article = cases.firstElementChild;
  if (key === "u") return undo();
  if (!article) return;
  const figure = article.querySelector("figure");
  const suggested = [...article.querySelectorAll(".option[data-label]")].find((one) => one.dataset.key === key);
  const pan = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] }[key];
  if (suggested) decide(article, { decision: "accept", label: suggested.dataset.label });
  else if (key === "a" && article.dataset.label) decide(article, { decision: "accept", label: article.dataset.label });
  else if (key === "a" || key === "/") {
    const label = await chooseSpecies();
    if (label) decide(article, { decision: "accept", label });
  } else if (key === "r") decide(article, { decision: "reject" });
  else if (key === "s") leave(article);
  else if (key === "x") unfit.ariaPressed = String(unfit.ariaPressed !== "true");
  else if (key === "z") zoom(figure);
  else if (pan) figure.scrollBy(pan[0] * 150, pan[1] * 150);
});

cases.addEventListener("click", (event) => {
  const figure = event.target.closest("figure");
  if (figure) zoom(figure, event.offsetX / event.target.clientWidth, event.offsetY / event.target.clientHeight);
});
window.addEventListener("beforeunload", (event) => { if (unsaved) event.preventDefault(); });

const asked = new URLSearchParams(location.search).get("id");
if (asked) loading = load(asked).catch(showError);
refill();
