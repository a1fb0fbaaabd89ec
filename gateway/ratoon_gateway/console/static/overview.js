// An admin's buttons on the overview. Each names the version that this page shows, so a stale one is refused.

import { call, showError } from "./api.js";

for (const button of document.querySelectorAll("[data-post]")) {
  button.addEventListener("click", () => {
    if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
    button.disabled = true;
    call(button.dataset.post, {}).then(() => location.reload(), (cause) => {
      button.disabled = false;
      showError(cause);
      window.scrollTo(0, 0);
    });
  });
}
