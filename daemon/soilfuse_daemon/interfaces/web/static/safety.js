// The link to the station, the X-ray banner, the prompt and Stop. The server puts this script inside the page, so
// that no failed request can leave Stop dead.
//
// The page asks for the state in short requests and holds none open. A browser gives all its tabs six connections
// to a station, and Stop must always find one free.

const $ = (id) => document.getElementById(id);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const POLL_MS = 200;
const DOUBT_MS = 1200; // a state that was asked for longer ago than this says nothing about X-rays
const GIVE_UP_MS = 3000;
const STOP_DOUBT_MS = 700;
const ARMING_MS = 700; // a double tap must not answer the next prompt too
const SAME_SPOT_PX = 40;
const STOP_ANSWER_MS = 5000;
const SPOILS_A_SURVEY = ["disk", "visnir", "gnss", "reference", "survey"]; // notices' codes

const listeners = [];
let station = null; // all that it has last said
let askedAt = -Infinity; // when that was asked for
let hasFailed = false;
let isShutOut = false; // the station answers, but no longer takes this page's token
let lastTap = null;
let fired = null; // a tap on Fire whose outcome is not known yet
let isStopping = false;
let stopAnswer = null; // it stands beside Stop for a while
let refusal = null; // of an answer to a prompt

// The wall clock, since a sleeping phone stops the other.
const isInDoubt = () => hasFailed || Math.abs(Date.now() - askedAt) > DOUBT_MS;

async function poll() {
  // A page that is heard from lets the next beam fire, so one that is trying to stop keeps quiet.
  while (isStopping) await pause(POLL_MS);
  const now = Date.now();
  const known = new URLSearchParams({ version: station?.version ?? "" });
  if (!$("measure-view").hidden) known.set("spectra", station?.spectra_version ?? "");
  const reply = await fetch(`api/state?${known}`, { signal: AbortSignal.timeout(GIVE_UP_MS) }).catch(() => null);
  isShutOut = reply?.status === 403;
  try {
    const news = await reply.json();
    [station, askedAt, hasFailed] = [{ ...station, ...news }, now, false];
    if (fired && (station.state.prompt?.id !== fired.prompt || station.stamp_s > fired.expires_s)) fired = null;
  } catch {
    hasFailed = true;
  }
  show();
  setTimeout(poll, POLL_MS);
  // Apart from this task, so that a fault in a view cannot end the polling.
  if (station) for (const listener of listeners) queueMicrotask(() => listener(station, { askedAt, isInDoubt: isInDoubt() }));
}

function banner() {
  const mayBeOn = "☢ X-RAYS MAY BE ON";
  if (!station && !hasFailed) return ["unknown", "Connecting…", "X-rays may be on."];
  if (isInDoubt()) {
    const cause = isShutOut ? "The station's link has changed. Ask for the new one, and open it" : "No link to the station";
    if (station && !("xrf" in station.info.instruments)) return ["unknown", cause, ""];
    return ["xrays", mayBeOn, `${cause}. Look at the instrument.`];
  }
  const { state, xrays, doing, prompt, job, waiting_for, warnings } = station.state;
  const answered = stopAnswer && Date.now() < stopAnswer.until ? stopAnswer.text : "";
  const happening = answered || doing.replace("X-RAYS ON: ", "");
  if (xrays === "on") return ["xrays", "☢ X-RAYS ON", happening];
  if (xrays === "may_be_on" || fired || station.may_fire) return ["xrays", mayBeOn, happening];
  const subline = happening || `${"xrf" in station.info.instruments ? "X-rays off · " : ""}Job ${job}`;
  if (prompt) return ["busy", "Waiting for you", subline];
  const isSpoilt = [...warnings, ...waiting_for].some((notice) => SPOILS_A_SURVEY.includes(notice.code));
  if (state === "surveying" && isSpoilt) return ["waiting", "⚠ Surveying", subline];
  const looks = { ready: ["ready", "Ready"], waiting: ["waiting", "Not ready"], measuring: ["busy", "Measuring"], surveying: ["ready", "Surveying"] };
  return [...looks[state], subline];
}

function show() {
  const [look, headline, subline] = banner();
  $("banner").dataset.look = look;
  setText($("headline"), headline);
  setText($("subline"), subline);
  const state = isInDoubt() ? null : station.state;
  $("progress").hidden = (state?.progress ?? null) === null;
  $("progress").value = state?.progress ?? 0;
  showPrompt(fired || isStopping ? null : state?.prompt);
}

// A screen reader says a live region again whenever its text is set.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function showPrompt(prompt) {
  $("prompt").hidden = !prompt;
  setText($("remarks"), prompt ? station.remarks : "");
  setText($("prompt-refusal"), prompt && refusal?.prompt === prompt.id ? refusal.text : "");
  if ($("prompt").dataset.id === (prompt?.id ?? "")) return;
  $("prompt").dataset.id = prompt?.id ?? "";
  $("prompt-text").textContent = prompt?.text ?? "";
  const buttons = (prompt?.choices ?? []).map((choice, index) => {
    const fires = prompt.fires && index === 0;
    return Object.assign(document.createElement("button"), {
      textContent: fires ? "☢ Fire X-rays" : choice === "go" ? "Continue" : choice[0].toUpperCase() + choice.slice(1),
      className: fires ? "fires" : choice === "go" ? "primary" : "",
      disabled: true,
      onclick: () => answer(prompt, choice, fires),
    });
  });
  $("prompt-choices").replaceChildren(...buttons);
  setTimeout(() => buttons.forEach((button) => (button.disabled = false)), ARMING_MS);
  // The text and never a choice, so that a key that is held down fires nothing.
  const isTyping = document.activeElement.matches("input") && document.activeElement.value !== "";
  if (prompt && !isTyping) $("prompt-text").focus();
}

// The station refuses an answer that a stalled link has held back, since the operator may have walked up to the tube.
async function answer(prompt, choice, fires) {
  const expires_s = station.stamp_s + station.answer_life_s;
  if (fires) fired = { prompt: prompt.id, expires_s: expires_s + 1 };
  refusal = null;
  show();
  const response = await post(`command/answer?expires_s=${expires_s}`, JSON.stringify({ prompt: prompt.id, choice }));
  if (response.status === "refused") refusal = { prompt: prompt.id, text: response.message };
}

// The station sends a command's headers as soon as it has it, and the outcome when it is done.
async function stop() {
  if (isStopping) return;
  isStopping = true;
  show();
  const warn = () => ($("stop-failed").hidden = false);
  const doubt = setTimeout(warn, isInDoubt() ? 0 : STOP_DOUBT_MS);
  let reply;
  while (!(reply = await sendStop())) {
    warn();
    await pause(POLL_MS);
  }
  clearTimeout(doubt);
  $("stop-failed").hidden = true;
  isStopping = false;
  stopAnswer = { text: (await outcome(reply)).message, until: Date.now() + STOP_ANSWER_MS };
}

async function sendStop() {
  const attempt = new AbortController();
  const timer = setTimeout(() => attempt.abort(), GIVE_UP_MS);
  const reply = await fetch("api/command/stop", { method: "POST", body: "{}", signal: attempt.signal }).catch(() => null);
  clearTimeout(timer);
  return reply?.ok ? reply : null;
}

async function outcome(replying) {
  try {
    const reply = await replying;
    return reply.ok ? await reply.json() : { status: "failed", message: await reply.text() };
  } catch {
    return { status: "failed", message: "The link to the station broke. The banner shows what it is doing." };
  }
}

const post = (path, body) => outcome(fetch(`api/${path}`, { method: "POST", body }));

// A browser remembers a failed import by its address, so each attempt has another.
async function loadViews() {
  for (let attempt = 0; ; attempt++) {
    try {
      return await import(`./scripts/${attempt}/main.js`);
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      await pause(1000);
    }
  }
}

// The second tap of a double tap would undo the first, or land on whatever has slid under the finger.
function dropSecondTap(event) {
  const button = event.target.closest("button, summary");
  if (!event.detail || !button || button.matches("#stop, #map-tools button")) return;
  const isSame = lastTap && Math.hypot(event.clientX - lastTap.clientX, event.clientY - lastTap.clientY) < SAME_SPOT_PX;
  if (isSame && event.timeStamp - lastTap.timeStamp < ARMING_MS) {
    event.preventDefault();
    event.stopPropagation();
  } else lastTap = event;
}

$("stop").onclick = stop;
document.addEventListener("click", dropSecondTap, true);
document.addEventListener("visibilitychange", show);
setInterval(show, POLL_MS);
poll();
window.safety = { post, listen: (listener) => listeners.push(listener) };
loadViews();
