// Light or dark: the phone's own choice, unless the user has made another.

import { $ } from "./dom.js";

const phoneIsDark = matchMedia("(prefers-color-scheme: dark)");
const listeners = [];
let colours = {};

// For what is drawn on a canvas, which does not follow the style.
export const onTheme = (listener) => listeners.push(listener);
export const themeColour = (name) => (colours[name] ??= getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));

function apply() {
  document.documentElement.dataset.theme = $("theme").value || (phoneIsDark.matches ? "dark" : "light");
  colours = {};
  for (const listener of listeners) listener();
}

$("theme").value = localStorage.theme ?? "";
$("theme").onchange = () => {
  localStorage.theme = $("theme").value;
  apply();
};
phoneIsDark.onchange = apply;
apply();
