// The fix and the warnings, under the banner.

import { ask, command, onTap } from "./answers.js";
import { $, fillIfChanged, make, setText } from "./dom.js";
import { onPoll, onState, poll } from "./link.js";

const FIXES = { 1: "GNSS", 2: "DGNSS", 3: "GNSS", 4: "RTK", 5: "RTK float" };
const GRAVEST_FIRST = ["disk", "visnir", "xrf", "gnss", "reference", "survey"];

let lastPrompt;

// The warning of X-rays is not among them: it has the banner.
export function warningsOf(state) {
  const waiting = state.waiting_samples.map(({ sample, job, needs }) => ({ code: "files", text: `${sample} (job ${job}) waits for ${needs}.` }));
  const rank = ({ code }) => (GRAVEST_FIRST.includes(code) ? GRAVEST_FIRST.indexOf(code) : GRAVEST_FIRST.length);
  return [...state.waiting_for, ...state.warnings, ...waiting].filter(({ code }) => code !== "xrays").sort((a, b) => rank(a) - rank(b));
}

function openWarnings(isOpen) {
  $("warnings").hidden = !isOpen;
  $("warning").setAttribute("aria-expanded", isOpen);
}

onPoll(({ info, state, vehicle }) => {
  const [fix, look] = poll.isInDoubt ? ["Fix unknown", ""] : vehicle ? [`${FIXES[vehicle.quality]} fix`, "good"] : ["No fix", "bad"];
  Object.assign($("fix"), { className: `tag ${look}`, hidden: !("gnss" in info.instruments) });
  setText($("fix"), fix);

  const texts = poll.isInDoubt ? [] : warningsOf(state).map(({ text }) => text);
  const none = poll.isInDoubt ? "Warnings are unknown" : "No warnings";
  const line = texts.length ? `⚠ ${texts.length > 1 ? `1 of ${texts.length}: ` : ""}${texts[0]}` : none;
  fillIfChanged($("warning"), line, () => make("span", {}, line));
  fillIfChanged($("warnings"), texts, () => texts.map((text) => make("li", {}, text)));
  $("warning").disabled = texts.length === 0;
  const isNewQuestion = state.prompt && state.prompt.id !== lastPrompt; // which the list would hide
  if (texts.length === 0 || isNewQuestion) openWarnings(false);
  lastPrompt = state.prompt?.id;
});

onState(({ state }) => ($("xrays").hidden = state.xrays !== "may_be_on"));

$("warning").onclick = () => openWarnings($("warnings").hidden);
$("warnings").onclick = () => openWarnings(false);
addEventListener("hashchange", () => openWarnings(false));
addEventListener("keydown", (event) => event.key === "Escape" && openWarnings(false));

onTap($("xrays-off"), async () => {
  if (await ask($("xrays-off"), "Is the XRF switched off, with its warning lights dark?", "It is off")) await command($("xrays-off"), "xrays-off");
});
