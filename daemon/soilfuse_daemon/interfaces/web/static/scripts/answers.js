// Doing what a tap asks, and answering beside it. Each control lies in an `.action`, which has one `.answer`.

import { fill, make } from "./dom.js";
import { isBusy, onPoll, poll, post, runTask, station } from "./link.js";

const standing = new Map(); // by its element, each answer that is shown, with what it rests on

// What a command's answer rests on: once any of this changes, it may no longer be true.
function situation() {
  const { instance, job, surveying, xrays, waiting_for } = station.state;
  return JSON.stringify([instance, job, surveying, xrays, isBusy(), waiting_for.map((notice) => notice.code)]);
}

onPoll(() => {
  for (const [element, answer] of standing) {
    if (poll.askedAt <= answer.at) continue; // the state may be from before the answer
    answer.grounds ??= answer.restsOn();
    if (answer.grounds !== answer.restsOn()) withdraw(element);
  }
});

const answerOf = (control) => control.closest(".action").querySelector(":scope > .answer");

function withdraw(element) {
  standing.get(element)?.onWithdrawn?.();
  standing.delete(element);
  fill(element);
}

export const clearAnswer = (control) => withdraw(answerOf(control));

// `look` is ok, failed, asks or working. The answer goes when what `restsOn` gives is no longer `grounds`.
export function say(control, look, content, { restsOn = situation, grounds, onWithdrawn, isUnasked = false } = {}) {
  const element = answerOf(control);
  withdraw(element);
  element.dataset.look = look;
  standing.set(element, { at: Date.now(), restsOn, grounds, onWithdrawn });
  if (fill(element, content).hasChildNodes() && !isUnasked) element.scrollIntoView({ block: "nearest" });
}

export function report(control, { status, message, data }, options) {
  const links = (data?.downloads ?? []).map((link) => {
    const name = link.split("/")[1];
    return make("a", { className: "button", href: `downloads/${link}`, download: name }, `Download ${name}`);
  });
  say(control, status === "ok" ? "ok" : "failed", [message, links.length > 0 && make("div", { className: "row" }, links)], options);
}

// Not confirm(), which would freeze the page, and Stop with it. `field` is an input that the question needs.
export function ask(control, question, yes, field = null) {
  return new Promise((resolve) => {
    const choose = (isYes) => () => {
      if (isYes && field?.reportValidity() === false) return;
      resolve(isYes);
      clearAnswer(control);
      control.focus();
    };
    const text = make("p", { tabIndex: -1 }, question);
    const choices = [
      make("button", { type: "button", className: "primary", onclick: choose(true) }, yes),
      make("button", { type: "button", onclick: choose(false) }, "Cancel"),
    ];
    say(control, "asks", [text, make("div", { className: "row" }, field, choices)], { onWithdrawn: () => resolve(false) });
    text.focus({ preventScroll: true });
  });
}

// Whether it was done. It may have undone what an earlier answer says, so those go.
export async function command(control, name, fields = {}, options = {}) {
  for (const [element, answer] of standing) if (answer.restsOn === situation) withdraw(element);
  const response = await post(`command/${name}`, JSON.stringify(fields));
  report(control, response, options);
  return response.status === "ok";
}

// Gives the response if it was done, and otherwise null. Its answer stays until what it `restsOn` changes.
export async function task(control, fields, { files = [], restsOn = () => "" } = {}) {
  const grounds = restsOn();
  say(control, "working", "Working…", { restsOn: () => "" });
  const response = await runTask(fields, files);
  if (grounds !== restsOn()) {
    say(control, "failed", "Something changed meanwhile. Do it again.");
    return null;
  }
  report(control, response, { restsOn, grounds });
  return response.status === "ok" ? response : null;
}

// A button ignores taps until its action is done.
export function onTap(button, action) {
  button.onclick = () => whileBusy(button, action);
}

export function onSubmit(form, action) {
  form.onsubmit = (event) => {
    event.preventDefault();
    const button = event.submitter ?? form.querySelector("button");
    whileBusy(button, () => action(Object.fromEntries(new FormData(form)), button));
  };
}

async function whileBusy(button, action) {
  if (button.getAttribute("aria-busy") === "true") return;
  button.setAttribute("aria-busy", true);
  try {
    await action();
  } finally {
    button.setAttribute("aria-busy", false);
  }
}
