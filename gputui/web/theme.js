// What every page has: dark or light, a memory for the reader's choices, and a form fit to print.
// Graphs redraw on "themechange".
"use strict";

// A browser may refuse all storage, as to a page in a sandbox. It then only forgets.
function remembered(storage, key, value) {
  try {
    if (value !== undefined) window[storage].setItem(`gputui ${key}`, JSON.stringify(value));
    return JSON.parse(window[storage].getItem(`gputui ${key}`));
  } catch {
    return null;
  }
}

(() => {
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const systems = () => (prefersDark.matches ? "dark" : "light");
  let [chosen, opened] = [remembered("localStorage", "theme"), []];

  function apply() {
    root.dataset.theme = root.hasAttribute("data-printing") ? "light" : (chosen ?? systems());
    dispatchEvent(new Event("themechange"));
  }

  function setPrinting(isPrinting) {
    if (isPrinting) opened.push(...document.querySelectorAll("details:not([open])"));
    for (const section of opened) section.open = isPrinting;
    if (!isPrinting) opened = [];
    root.toggleAttribute("data-printing", isPrinting);
    apply();
  }

  // Switching back to the system's setting follows it again.
  document.getElementById("theme").onclick = () => {
    const other = root.dataset.theme === "dark" ? "light" : "dark";
    chosen = other === systems() ? null : other;
    remembered("localStorage", "theme", chosen);
    apply();
  };
  prefersDark.onchange = apply;
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  apply();
})();
