// Which view is shown. The address says so, and the phone's back button therefore works.

import { $ } from "./dom.js";
import { station } from "./link.js";

export let view = null;
export let query = new URLSearchParams();
const listeners = [];
const tabs = [...document.querySelectorAll("nav a")];

export const onView = (listener) => listeners.push(listener);

export function startRouting() {
  if (view !== null) return;
  addEventListener("hashchange", route);
  route();
}

function route() {
  const [name, search] = location.hash.slice(1).split("?");
  const usual = station.state.surveying ? "field" : "measure";
  const last = view;
  view = tabs.some((tab) => tab.hash === `#${name}`) ? name : usual;
  query = new URLSearchParams(search);
  for (const tab of tabs) {
    const isShown = tab.hash === `#${view}`;
    $(`${tab.hash.slice(1)}-view`).hidden = !isShown;
    tab.setAttribute("aria-current", isShown ? "page" : "false");
    if (isShown) document.title = `${tab.textContent} · soilfuse`;
  }
  if (view !== last) document.querySelector("main").scrollTo(0, 0);
  for (const listener of listeners) listener();
}
