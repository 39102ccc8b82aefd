// Dark or light, for a page without graphs.
"use strict";

(() => {
  const { dataset } = document.documentElement;
  dataset.theme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  document.getElementById("theme").onclick = () => (dataset.theme = dataset.theme === "dark" ? "light" : "dark");
})();
