// Comforts only: every page, link and form works without this file.
"use strict";

const root = document.documentElement;
const LEAST_PAUSE = 3000;

function showProgress() {
  root.classList.add("busy");
}

addEventListener("pageshow", () => root.classList.remove("busy"));

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (link && !opensElsewhere && !link.matches('[data-file], [href^="#"]')) showProgress();
});

document.addEventListener("submit", (event) => {
  if (event.target.method === "post" && root.classList.contains("busy")) event.preventDefault();
  showProgress();
});

// Empty fields stay out of the address.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method !== "get") return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

document.addEventListener("keydown", (event) => {
  const field = event.target.closest("input, textarea, select");
  if (event.key === "/" && !field) {
    event.preventDefault();
    document.getElementById("find").focus();
  } else if (event.key === "Escape") {
    root.classList.remove("busy");
    document.querySelector(".custom[open] summary")?.click();
  } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && field?.form) {
    field.form.requestSubmit();
  }
});

const back = document.getElementById("back");
if (back && history.length > 1) {
  back.hidden = false;
  back.addEventListener("click", () => history.back());
}

// The part with the id "live" is replaced by that of a new copy of the page.
const toggle = document.getElementById("updates");
if (toggle) {
  const label = toggle.querySelector("span");
  let isPaused = false;

  const show = (state, text) => {
    toggle.dataset.state = state;
    label.textContent = text;
  };
  const isInUse = () =>
    !getSelection().isCollapsed || document.querySelector("#live :is(:focus-visible, a:hover)");

  const update = async () => {
    const began = performance.now();
    if (!isPaused && !document.hidden && !isInUse()) {
      try {
        const response = await fetch(location.href);
        if (response.status === 401) location.reload();
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        const fresh = page.getElementById("live");
        if (!fresh) throw new Error(response.statusText);
        if (!isPaused && !isInUse()) document.getElementById("live").replaceWith(fresh);
        if (!isPaused) show("live", "Live");
      } catch {
        if (!isPaused) show("lost", "Not updating; retrying");
      }
    }
    // A slow answer is asked for less often.
    setTimeout(update, Math.max(LEAST_PAUSE, 4 * (performance.now() - began)));
  };

  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    isPaused = !isPaused;
    toggle.setAttribute("aria-pressed", String(!isPaused));
    show(isPaused ? "paused" : "live", isPaused ? "Paused" : "Live");
  });
  setTimeout(update, LEAST_PAUSE);
}
