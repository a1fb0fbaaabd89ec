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
  const chosen = decision.label ?? decision.count;
  leave(article);
  save(async () => {
    try {
      const record = await call(`observations/${article.dataset.id}/reviews`, body);
      reviewed.push(article);
      said.textContent = `${said.dataset[record.state]}${chosen === undefined ? "" : `: ${chosen}`}`;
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

// The first digit replaces the proposed count, and later ones add to it.
function editCount(article, field, key) {
  if (key === "a" || key === "enter") {
    if (field.reportValidity()) decide(article, { decision: "accept", count: field.valueAsNumber });
  } else if (key === "+" || key === "=") field.stepUp();
  else if (key === "-") field.stepDown();
  else if (document.activeElement !== field) {
    field.value = key;
    field.focus();
  }
}

bind(async (key, event) => {
  const article = cases.firstElementChild;
  if (key === "u") return undo();
  if (!article) return;
  const figures = [...article.querySelectorAll("figure")];
  const field = article.querySelector(".count input");
  // On a button or a link, Enter presses that.
  if (key === "enter" && event.target.closest("button, a")) return;
  if (field && /^([a\d+=/-]|enter)$/.test(key)) {
    if (!/\d/.test(key) || document.activeElement !== field) event.preventDefault();
    return key === "/" ? undefined : editCount(article, field, key);
  }
  const suggested = [...article.querySelectorAll(".option[data-label]")].find((one) => one.dataset.key === key);
  const pan = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] }[key];
  if (suggested) decide(article, { decision: "accept", label: suggested.dataset.label });
  else if (key === "a" && article.dataset.label) decide(article, { decision: "accept", label: article.dataset.label });
  else if (key === "a" || key === "/") {
    // Or the letter would be typed into the search box.
    event.preventDefault();
    const chosen = await chooseSpecies(key === "a" ? article.dataset.query : "");
    if (chosen) decide(article, { decision: "accept", ...chosen });
  } else if (key === "r") decide(article, { decision: "reject" });
  else if (key === "s") leave(article);
  else if (key === "x") unfit.ariaPressed = String(unfit.ariaPressed !== "true");
  else if (key === "z") figures.forEach((figure) => zoom(figure));
  else if (pan) figures.forEach((figure) => figure.scrollBy(pan[0] * 150, pan[1] * 150));
});

cases.addEventListener("click", (event) => {
  if (!event.target.closest("figure")) return;
  const [x, y] = [event.offsetX / event.target.clientWidth, event.offsetY / event.target.clientHeight];
  for (const figure of event.target.closest("article").querySelectorAll("figure")) zoom(figure, x, y);
});
window.addEventListener("beforeunload", (event) => { if (unsaved) event.preventDefault(); });

const asked = new URLSearchParams(location.search).get("id");
if (asked) loading = load(asked).catch(showError);
refill();
