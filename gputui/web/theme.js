// Dark or light, by the system's setting until the switch is used. Graphs redraw on "themechange".
"use strict";

(() => {
  const { dataset } = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");

  function setTheme(isDark) {
    dataset.theme = isDark ? "dark" : "light";
    dispatchEvent(new Event("themechange"));
  }

  document.getElementById("theme").onclick = () => setTheme(dataset.theme !== "dark");
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  setTheme(prefersDark.matches);
})();
