// An admin's buttons on the overview.

import { call, showError } from "./api.js";

for (const button of document.querySelectorAll("[data-post]")) {
  button.addEventListener("click", () => {
    if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
    call(button.dataset.post, {}).then(() => location.reload(), showError);
  });
}
