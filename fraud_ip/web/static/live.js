// The part with the id "live" is replaced by that of a new copy of the page. Whenever that does not
// happen, the page says so and since when, in place of what it last knew of the job.
"use strict";

const LEAST_PAUSE = 3000;
const LATE = 4000;
const HOPELESS = 120_000;
const toggle = document.getElementById("updates");

if (toggle) {
  const part = () => document.getElementById("live");
  // Why the part is not being renewed, if it is not.
  let isStopped = false;
  let holdUp = null;
  let timer = null;

  const show = () => {
    const [state, why] = isStopped ? ["paused", "Press Paused to go on."] : (holdUp ?? []);
    const health = document.getElementById("health");
    const label = `${state === "paused" ? "Paused" : "Stale"} since ${part().dataset.time}`;
    toggle.dataset.state = state ?? health.dataset.state;
    toggle.querySelector("span").textContent = state ? label : health.dataset.label;
    if (state) {
      health.querySelector(".dot").className = `dot ${state === "stale" ? "bad" : ""}`;
      health.querySelector("strong").textContent = `${label} UTC`;
      health.querySelector("span").textContent = why;
    }
  };

  const use = () => {
    if (document.hidden) return "The page was out of sight.";
    if (!getSelection().isCollapsed) return "Some text is selected.";
    if (part().querySelector(":focus-visible, .chosen")) return "Something here is chosen.";
    const hovers = matchMedia("(hover: hover)").matches && part().querySelector("a:hover");
    return hovers ? "The pointer is on a link." : null;
  };

  const renew = async (patience) => {
    const late = setTimeout(() => {
      holdUp = ["stale", "The server has not answered yet."];
      show();
    }, patience);
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(HOPELESS) });
      if (response.status === 401) location.reload();
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!response.ok) {
        return ["stale", page.querySelector("[role=alert] p")?.textContent ?? "The server has failed."];
      }
      if (isStopped || use()) return ["paused", use()];
      part().replaceWith(page.getElementById("live"));
      prepareCharts();
      return null;
    } catch {
      return ["stale", "The server cannot be reached. Trying again."];
    } finally {
      clearTimeout(late);
    }
  };

  // A slow answer is asked for less often, and waited for longer. One hang makes no habit.
  let took = performance.getEntriesByType("navigation")[0]?.responseEnd ?? 0;
  const update = async () => {
    timer = null;
    const began = performance.now();
    const isHeld = isStopped || use();
    holdUp = isHeld ? ["paused", use()] : await renew(LATE + took);
    if (!holdUp) took = Math.min(performance.now() - began, 2 * took + 500);
    show();
    timer = setTimeout(update, isHeld ? LEAST_PAUSE / 6 : Math.max(LEAST_PAUSE, 4 * took));
  };

  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    isStopped = !isStopped;
    toggle.setAttribute("aria-pressed", String(!isStopped));
    if (!isStopped) holdUp = ["paused", "Updating…"];
    show();
    if (timer) {
      clearTimeout(timer);
      update();
    }
  });
  show();
  timer = setTimeout(update, LEAST_PAUSE);
}
