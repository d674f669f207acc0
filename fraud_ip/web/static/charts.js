// A chart is one stop for Tab, and the arrow keys go from bar to bar. A finger is wider than a bar,
// so a touch chooses the nearest and shows its figures, and a second touch opens it.
"use strict";

const barsOf = (chart) => [...chart.querySelectorAll("svg a")];

function prepareCharts() {
  for (const chart of document.querySelectorAll(".chart")) {
    barsOf(chart).forEach((bar, n, all) => (bar.tabIndex = n === all.length - 1 ? 0 : -1));
  }
}

function chooseBar(bar) {
  document.querySelector(".chart .chosen")?.classList.remove("chosen");
  for (const readout of document.querySelectorAll(".readout")) readout.hidden = true;
  if (!bar) return;
  const chart = bar.closest(".chart");
  for (const each of barsOf(chart)) each.tabIndex = each === bar ? 0 : -1;
  bar.classList.add("chosen");
  Object.assign(chart.querySelector(".readout"), {
    textContent: bar.querySelector("title").textContent,
    href: bar.getAttribute("href"),
    tabIndex: -1,
    hidden: false,
  });
}

function touchedBar(event) {
  if (event.pointerType !== "touch" || !event.target.closest(".chart svg")) return null;
  const distance = (bar) => {
    const { left, right } = bar.getBoundingClientRect();
    return Math.abs((left + right) / 2 - event.clientX);
  };
  return barsOf(event.target.closest(".chart")).sort((a, b) => distance(a) - distance(b))[0];
}

// The bar under a finger, and whether it was chosen before.
let touch = null;

document.addEventListener("pointerdown", (event) => {
  if (event.target.closest(".readout")) return;
  const bar = touchedBar(event);
  touch = bar ? { bar, opens: bar.matches(".chosen") } : null;
  chooseBar(touch?.bar);
});

document.addEventListener("pointermove", (event) => {
  const bar = touch && touchedBar(event);
  if (bar && bar !== touch.bar) {
    touch = { bar, opens: false };
    chooseBar(bar);
  }
});

document.addEventListener(
  "click",
  (event) => {
    if (!touch || !event.target.closest(".chart svg")) return;
    event.preventDefault();
    if (touch.opens) touch.bar.closest(".chart").querySelector(".readout").click();
    touch = null;
  },
  { capture: true },
);

document.addEventListener("focusin", ({ target }) => {
  if (target.matches(":focus-visible")) chooseBar(target.closest(".chart svg a"));
});

document.addEventListener("keydown", (event) => {
  const bar = event.target.closest(".chart svg a");
  if (!bar || event.altKey || event.metaKey) return;
  const bars = barsOf(bar.closest(".chart"));
  const here = bars.indexOf(bar);
  const goal = { ArrowLeft: here - 1, ArrowRight: here + 1, Home: 0, End: bars.length - 1 }[event.key];
  if (goal === undefined) return;
  event.preventDefault();
  bars[goal]?.focus();
});

prepareCharts();
