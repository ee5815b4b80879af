// Sound and vibration for a prompt, a finished sample and a warning, for an operator who is looking at the soil.

import { $ } from "./dom.js";
import { warningsOf } from "./header.js";
import { onPoll, poll } from "./link.js";

// Each is its notes in Hz, and how long each lasts in ms.
const SIGNALS = { prompt: [[880], 180], result: [[660, 880, 1320], 110], warning: [[440, 330, 440, 330], 220] };
const LOST_LINK_MS = 5000;

let audio = null;
let known = null;

export function signal(name) {
  const [notes, ms] = SIGNALS[name];
  // A browser allows neither until the page has been touched.
  if (!audio) return;
  navigator.vibrate?.(notes.flatMap(() => [ms, 60]));
  if (!$("sound").checked || audio.state !== "running") return;
  notes.forEach((frequency, index) => {
    const [tone, start] = [new OscillatorNode(audio, { frequency, type: "triangle" }), audio.currentTime + (index * (ms + 30)) / 1000];
    tone.connect(audio.destination);
    tone.start(start);
    tone.stop(start + ms / 1000);
  });
}

onPoll(({ state, sample }) => {
  const codes = warningsOf(state).map(({ code }) => code);
  if (state.xrays === "may_be_on") codes.push("xrays");
  if (Date.now() - poll.askedAt > LOST_LINK_MS) codes.push("link");
  const now = { codes, prompt: state.prompt?.id, job: state.job, sample: sample?.result.id };
  if (known && codes.some((code) => !known.codes.includes(code))) signal("warning");
  else if (known && now.sample && now.sample !== known.sample && now.job === known.job) signal("result");
  else if (known && now.prompt && now.prompt !== known.prompt) signal("prompt");
  known = now;
});

for (const type of ["click", "keydown"]) addEventListener(type, () => (audio ??= new AudioContext()).resume(), true);

$("sound").checked = localStorage.sound !== "off";
$("sound").onchange = () => {
  localStorage.sound = $("sound").checked ? "on" : "off";
  signal("result");
};
