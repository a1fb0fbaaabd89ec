// The grid page: one decision for a page of one species.

import { bind, call } from "./api.js";

const { label, next } = document.querySelector("#species").dataset;
const boxes = [...document.querySelectorAll("#tiles input")];
// What to undo outlasts the move to the next page.
const LAST = `${document.body.dataset.base}/last-grid`;
let isBusy = false;

async function review(body, then) {
  if (isBusy) return;
  isBusy = true;
  try {
    if (body.ids.length) await call("reviews", body);
    then();
  } catch (cause) {
    isBusy = false;
    throw cause;
  }
}

bind(async (key) => {
  const columns = boxes.filter((box) => box.parentElement.offsetTop === boxes[0].parentElement.offsetTop).length;
  const step = { arrowleft: -1, arrowright: 1, arrowup: -columns, arrowdown: columns }[key];
  const last = JSON.parse(sessionStorage.getItem(LAST));
  if (step) (boxes.includes(document.activeElement) ? boxes[boxes.indexOf(document.activeElement) + step] : boxes[0])?.focus();
  else if (key === "s" && boxes.length) location.assign(next);
  else if (key === "a" && boxes.length) {
    // A photo that has not loaded has not been looked at.
    const ids = boxes.filter((box) => box.checked && box.nextElementSibling.naturalWidth).map((box) => box.value);
    await review({ decision: "accept", label, ids }, () => {
      sessionStorage.setItem(LAST, JSON.stringify({ ids, page: location.href }));
      location.assign(next);
    });
  } else if (key === "u" && last) {
    await review({ decision: "undo", ids: last.ids }, () => {
      sessionStorage.removeItem(LAST);
      location.assign(last.page);
    });
  }
});
