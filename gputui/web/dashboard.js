// Keeps the live dashboard up to date. The server sends its words as HTML that is escaped already.
"use strict";

// Changes only what differs, so that focus, a selection and a swipe outlive a refresh.
function patch(parent, fresh) {
  const wanted = [...fresh.childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, place) => {
    const old = parent.childNodes[place];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (node instanceof Text) old.data = node.data;
    else {
      node.toggleAttribute("open", old.hasAttribute("open")); // That is up to the reader.
      for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of node.attributes) old.setAttribute(name, value);
      patch(old, node);
    }
  });
}

(() => {
  const [RETRY_MS, PATIENCE_MS] = [2000, 10000];
  const byId = (id) => document.getElementById(id);
  const windows = [...document.querySelectorAll("[data-last]")];
  const memory = `view of ${location.pathname}`;
  const usual = document.querySelector('[data-last][aria-pressed="true"]').dataset.last;
  const asked = { gpu: "", last: usual, ...remembered("sessionStorage", memory) };
  // The range, in seconds since the epoch, at which the graphs stand still. Null while they follow.
  let [paused, drawn, isDragging, timer, turn] = [null, "", false, 0, 0];
  const graphs = new Graphs(setPaused, (item) => graphs.zoomAround(item));

  function setPaused(range) {
    [paused, drawn] = [range, ""];
    if (range) graphs.show({ range });
    ask();
  }

  function ask() {
    remembered("sessionStorage", memory, asked);
    for (const tab of windows) tab.setAttribute("aria-pressed", !paused && tab.dataset.last === asked.last);
    byId("range").value = paused ? "Paused" : "";
    byId("pause").textContent = paused ? "Follow" : "Pause";
    refresh();
  }

  function setNotice(text, isUnreachable = false) {
    if (byId("notice").textContent !== text)
      Object.assign(byId("notice"), { textContent: text, hidden: !text });
    document.body.classList.toggle("unreachable", isUnreachable);
  }

  async function fetchState() {
    const query = new URLSearchParams({ ...asked, ...(paused && { from: paused[0], to: paused[1] }) });
    // Without the user and password of the page's own URL, which `fetch` refuses.
    const url = new URL(`dashboard/state?${query}`, location.origin + location.pathname);
    try {
      const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
      return await response.json();
    } catch {
      return { error: "gputui serve does not answer" };
    }
  }

  function draw({ runs, hosts, view, range }) {
    const content = JSON.stringify([runs, hosts, view, range]);
    if (isDragging || content === drawn) return;
    drawn = content;
    graphs.show({
      runs: runsOf({ runs, hosts }, view),
      view,
      zeros: [-runs[0].origin],
      range,
      byClock: true,
    });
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
    for (const [id, html] of Object.entries(state.panels)) {
      patch(byId(id), Object.assign(document.createElement("template"), { innerHTML: html }).content);
    }
    asked.gpu = state.gpu;
    if (paused && !state.paused)
      setPaused(null); // Its readings are no longer kept.
    else draw(state);
  }

  // A row of a table names a GPU, a time or both.
  function choose({ target }) {
    const row = target.closest("[data-gpu], [data-zoom]");
    if (!row || hasSelection(row)) return;
    const { gpu = asked.gpu, zoom } = row.dataset;
    const [start, end] = zoom?.split(" ").map(Number) ?? [];
    asked.gpu = gpu;
    if (!zoom || !graphs.state) return ask();
    graphs.zoomAround({ start, end });
    byId("graphs").scrollIntoView({ block: "start" });
  }

  addEventListener("click", choose);
  addEventListener(
    "keydown",
    (event) => event.key === "Enter" && event.target.matches("tr") && choose(event),
  );
  for (const tab of windows) {
    tab.onclick = () => {
      asked.last = tab.dataset.last;
      setPaused(null);
    };
  }
  byId("pause").onclick = () => graphs.state && setPaused(paused ? null : graphs.state.range);
  // A redraw would undo a zoom that is being dragged.
  graphs.node.addEventListener("mousedown", ({ button }) => (isDragging = button === 0), true);
  for (const end of ["mouseup", "blur"]) addEventListener(end, () => (isDragging = false));
  document.addEventListener("visibilitychange", refresh);
  ask();
})();
