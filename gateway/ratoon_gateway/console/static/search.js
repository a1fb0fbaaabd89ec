// The dialog that finds a species by name, or adds one.

import { call, showError } from "./api.js";

const dialog = document.querySelector("#search");
const input = dialog.querySelector("input");
const matches = dialog.querySelector("#matches");
// Whether the curator chose to add a name although known ones were listed for it.
let isConfirmedNew = false;

function choice(label, note, tag) {
  const button = Object.assign(document.createElement("button"), { className: "row", value: label });
  const parts = [["i", label], ["b", tag], ["small", note]].filter(([, text]) => text);
  button.append(...parts.map(([name, textContent]) => Object.assign(document.createElement(name), { textContent })));
  button.querySelector("b")?.classList.add("tag", "danger");
  button.addEventListener("click", () => dialog.close(label));
  return button;
}

async function look() {
  const query = input.value.trim();
  matches.replaceChildren();
  const found = query ? await call(`taxa?${new URLSearchParams({ q: query })}`) : [];
  if (!query || query !== input.value.trim()) return;
  const describe = (one) => [...Object.values(one.names), ...one.synonyms].join(" · ");
  const add = choice(query, matches.dataset.add);
  add.classList.add("new");
  add.addEventListener("click", () => { isConfirmedNew = found.length > 0; });
  const known = found.map((one) => choice(one.name, describe(one), one.toxicity === "toxic" && matches.dataset.toxic));
  matches.replaceChildren(...known, add);
}

input.addEventListener("input", () => look().catch(showError));
dialog.addEventListener("click", (event) => { if (event.target === dialog) dialog.close(); });
dialog.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  const stops = [input, ...matches.children];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) stops[stops.indexOf(document.activeElement) + step]?.focus();
  // Enter never adds a species by itself, or every typing error would become one.
  else if (event.key === "Enter" && event.target === input) matches.querySelector("button:not(.new)")?.click();
  else if (event.key === "Escape") dialog.close();
  else return;
  event.preventDefault();
});

// Resolves to the fields of a review, or to null if the dialog was dismissed.
export async function chooseSpecies(query = "") {
  dialog.returnValue = "";
  input.value = query;
  isConfirmedNew = false;
  dialog.showModal();
  look().catch(showError);
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  return dialog.returnValue ? { label: dialog.returnValue, new_taxon: isConfirmedNew } : null;
}
