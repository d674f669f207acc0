// Comforts only: every page, link and form works without this file.
"use strict";

const root = document.documentElement;

// A change of the fragment alone loads no page, so nothing would end the progress.
function showProgress(goal) {
  const url = new URL(goal, location.href);
  const isHere = url.hash && url.pathname + url.search === location.pathname + location.search;
  if (!isHere) root.classList.add("busy");
}

// What was typed into a form and not yet sent. It goes along to another period or host.
function unsent() {
  const fields = document.querySelectorAll("[data-kept] :is(input, textarea, select)");
  const first = (field) =>
    field.defaultValue ?? (field.querySelector("[selected]") ?? field.options[0]).value;
  return [...fields].filter((field) => field.value !== first(field));
}

function withUnsent(values) {
  for (const field of unsent()) values.set(field.name, field.value);
}

function withoutEmpty(values) {
  for (const [name, value] of [...values]) if (!value.trim()) values.delete(name);
}

addEventListener("pageshow", () => root.classList.remove("busy"));

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (link?.closest(".scope")) {
    const url = new URL(link.href);
    withUnsent(url.searchParams);
    withoutEmpty(url.searchParams);
    link.href = url;
  }
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (link && !opensElsewhere && !event.defaultPrevented && !link.matches("[data-file]")) {
    showProgress(link.getAttribute("href"));
  }
});

// Not `form.method`, which is the field of that name if there is one.
const isPost = (form) => form.getAttribute("method") === "post";

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (isPost(form) && root.classList.contains("busy")) event.preventDefault();
  const goal = new URL(form.getAttribute("action") ?? location.pathname, location.href);
  goal.search = new URLSearchParams(new FormData(form));
  // A browser sends a newline as CRLF.
  goal.search = goal.search.replaceAll(/(%0D)?%0A/g, "%0D%0A");
  showProgress(goal);
});

document.addEventListener("formdata", ({ target, formData }) => {
  if (target.closest(".scope")) withUnsent(formData);
  if (!isPost(target)) withoutEmpty(formData);
});

document.querySelector(".custom form")?.addEventListener("input", ({ currentTarget }) => {
  const { since, until } = currentTarget.elements;
  const isBackwards = since.valueAsNumber >= until.valueAsNumber;
  until.setCustomValidity(isBackwards ? "This must come after From." : "");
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
