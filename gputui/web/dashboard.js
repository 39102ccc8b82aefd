// Keeps the live dashboard up to date. The server sends its words as HTML that is escaped already.
"use strict";

// Graphs whose data changes under them. The axis counts back from the latest sample.
class LiveGraphs extends Graphs {
  take({ run, view, window }) {
    const now = run.range[1];
    this.runs = [{ ...unpacked(run), range: [now - window, now] }];
    this.align([now]);
    const layout = JSON.stringify([view.charts, view.phases[0].length > 0, run.labels.length > 0]);
    if (layout !== this.layout) {
      this.layout = layout;
      this.show(view);
      return;
    }
    // Building the plots anew each second would cost far more, and swallow clicks.
    this.view = view;
    for (const strip of this.strips) {
      const fresh = this.strip("", strip.isPhase ? view.phases[0] : run.labels, 0, strip.isPhase);
      strip.items = fresh.items;
      strip.node.style.height = fresh.node.style.height;
    }
    for (const plot of this.plots) plot.scale = this.scaleOf(plot.chart, plot.shown);
    this.zoom(this.whole);
  }
}

(() => {
  const RETRY_MS = 2000;
  const PATIENCE_MS = 10000;
  const byId = (id) => document.getElementById(id);
  const windows = [...document.querySelectorAll("[data-last]")];
  const asked = { gpu: "", last: document.querySelector('[data-last][aria-pressed="true"]').dataset.last };
  const shown = {};
  let [paused, pressing, pointerX, timer, turn] = [false, false, -1, 0, 0];

  const graphs = new LiveGraphs(
    [],
    (_, isWhole) => isWhole || setPaused(true),
    (time) => (byId("clock").value = time === null ? "" : `${stopwatch(-time)} before the last sample`),
  );
  byId("graphs").append(graphs.node);
  const redraw = () => graphs.view && graphs.show(graphs.view);

  function setPaused(isPaused) {
    paused = isPaused;
    byId("pause").textContent = paused ? "Follow" : "Pause";
  }

  function follow(choice = {}) {
    Object.assign(asked, choice);
    for (const tab of windows) tab.setAttribute("aria-pressed", tab.dataset.last === asked.last);
    setPaused(false);
    refresh();
  }

  function setNotice(text, isUnreachable = false) {
    Object.assign(byId("notice"), { textContent: text, hidden: !text });
    document.body.classList.toggle("unreachable", isUnreachable);
  }

  // A panel keeps its scroll position and focus, and stands still while its text is selected.
  function fill(id, html) {
    const [panel, selection] = [byId(id), getSelection()];
    if (shown[id] === html || (!selection.isCollapsed && panel.contains(selection.anchorNode))) return;
    const { scrollTop = 0, scrollLeft = 0 } = panel.querySelector(".scroll") ?? {};
    const focused = panel.contains(document.activeElement) && document.activeElement.dataset.gpu;
    panel.innerHTML = shown[id] = html;
    panel.querySelector(".scroll")?.scrollTo(scrollLeft, scrollTop);
    if (focused) panel.querySelector(`[data-gpu="${focused}"]`)?.focus({ preventScroll: true });
  }

  async function fetchState() {
    // Without the user and password of the page's own URL, which `fetch` refuses.
    const url = new URL(`dashboard/state?${new URLSearchParams(asked)}`, location.origin + location.pathname);
    try {
      const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
      return await response.json();
    } catch {
      return { error: "gputui serve does not answer" };
    }
  }

  async function refresh() {
    clearTimeout(timer);
    const own = ++turn;
    if (document.hidden) return;
    const state = await fetchState();
    if (own !== turn) return;
    timer = setTimeout(refresh, state.error ? RETRY_MS : 1000 * Math.min(Math.max(state.interval, 1), 5));
    if (state.error) return setNotice(`These readings are old: ${state.error}. Trying again.`, true);
    setNotice(state.notice);
    if (pressing) return;
    for (const [id, html] of Object.entries(state.panels)) fill(id, html);
    if (!paused) graphs.take(state);
    graphs.point(pointerX);
  }

  function chooseGpu({ target }) {
    const row = target.closest("[data-gpu]");
    if (row) follow({ gpu: row.dataset.gpu });
  }

  byId("gpus").onclick = chooseGpu;
  byId("gpus").onkeydown = (event) => event.key === "Enter" && chooseGpu(event);
  for (const tab of windows) tab.onclick = () => follow({ last: tab.dataset.last });
  byId("pause").onclick = () => (paused ? follow() : setPaused(true));
  // Plotly keeps the browser's own double click to itself.
  graphs.node.addEventListener("mousedown", ({ detail }) => detail === 2 && follow(), true);
  graphs.node.addEventListener("pointermove", ({ clientX }) => (pointerX = clientX));
  graphs.node.addEventListener("pointerleave", () => (pointerX = -1));
  addEventListener("pointerdown", ({ button }) => (pressing = button === 0), true);
  for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, () => (pressing = false));
  for (const change of ["resize", "themechange"]) addEventListener(change, redraw);
  document.addEventListener("visibilitychange", refresh);
  refresh();
})();
