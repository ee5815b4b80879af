// The operator's page. Users' text only ever goes into textContent.

import { drawMap, drawSpectrum } from "./charts.js";

const $ = (id) => document.getElementById(id);
const make = (tag, text, properties = {}) => Object.assign(document.createElement(tag), { textContent: text }, properties);
const SILENCE_MS = 6000;
const ARMING_MS = 700; // a double tap must not answer the next prompt too
const MAP_EVERY_MS = 1500;

const advice = await (await fetch("api/advice")).json();
let station = null;
let heardAt = 0;
let events = null;
let mapped = "";
let isMapping = false;

async function post(path, body) {
  try {
    const reply = await fetch(`api/${path}`, { method: "POST", body });
    return reply.ok ? await reply.json() : { status: "failed", message: await reply.text() };
  } catch {
    return { status: "failed", message: "The link to the station broke. The banner shows what it is doing." };
  }
}

function report(element, response) {
  element.textContent = response.message;
  element.className = response.status === "ok" ? "" : "failed";
  return response.status === "ok";
}

async function command(name, fields = {}) {
  if (name !== "answer") $("message").textContent = "";
  const response = await post(`command/${name}`, JSON.stringify(fields));
  return response.message ? report($("message"), response) : true;
}

function showBanner({ state, xrays, doing, progress, prompt, job, backlog, station: name }) {
  const [look, headline] =
    xrays === "on" ? ["xrays", "☢ X-RAYS ON"]
    : xrays === "may_be_on" ? ["xrays", "☢ X-RAYS MAY BE ON"]
    : prompt ? ["busy", "Waiting for you"]
    : { ready: ["ready", "Ready"], waiting: ["waiting", "Not ready"], measuring: ["busy", "Measuring"], surveying: ["ready", "Surveying"] }[state];
  $("banner").dataset.look = look;
  $("headline").textContent = headline;
  $("subline").textContent = doing.replace("X-RAYS ON: ", "") || `${name} · job ${job} · ${backlog} to send`;
  $("progress").hidden = progress === null;
  $("progress").value = progress ?? 0;
}

function showPrompt(prompt) {
  $("prompt").hidden = !prompt;
  if (!prompt || $("prompt").dataset.id === prompt.id) return;
  $("prompt").dataset.id = prompt.id;
  $("prompt-text").textContent = prompt.text;
  const buttons = prompt.choices.map((choice, index) => {
    const fires = prompt.fires && index === 0;
    const label = fires ? "☢ Fire X-rays" : choice === "go" ? "Continue" : choice[0].toUpperCase() + choice.slice(1);
    const className = fires ? "fires" : choice === "go" ? "primary" : "";
    return make("button", label, { className, disabled: true, onclick: () => command("answer", { prompt: prompt.id, choice }) });
  });
  $("prompt-choices").replaceChildren(...buttons);
  setTimeout(() => buttons.forEach((button) => (button.disabled = false)), ARMING_MS);
  window.scrollTo(0, 0);
}

function showLatest(result) {
  if (!result) return;
  const digits = (value) => Number(value.toPrecision(3)).toString();
  $("latest-title").textContent = `${result.sample}: ${result.quality} · ${new Date(result.time).toLocaleTimeString()}`;
  $("latest-title").className = result.quality === "rejected" ? "failed" : "";
  const rows = Object.entries(result.values).map(([name, value]) => {
    const cells = value === null ? ["–", "withheld"] : [digits(value), `${digits(result.lo[name])} to ${digits(result.hi[name])}`];
    const row = make("tr", "");
    row.append(...[`${name} ${result.units[name]}`, ...cells].map((text) => make("td", text)));
    return row;
  });
  $("values").hidden = rows.length === 0;
  $("values").tBodies[0].replaceChildren(...rows);
  $("flags").replaceChildren(...result.flags.map((flag) => make("li", `${flag}: ${advice[flag.split(":")[0]]}`)));
}

function showInfo({ instruments, models }) {
  const attributes = Object.assign({}, models.station?.attributes, models.moving?.attributes);
  const names = Object.keys(attributes).filter((name) => attributes[name].has_skill);
  if (names.join() !== [...$("attribute").options].map((option) => option.value).join()) {
    $("attribute").replaceChildren(...names.map((name) => make("option", name, { value: name, title: attributes[name].unit })));
  }
  $("attribute").hidden = names.length === 0;
  const parts = Object.entries(instruments).map(([kind, name]) => name ?? `${kind} not connected`);
  $("about").textContent = [...parts, ...Object.entries(models).map(([mode, model]) => `${mode} model ${model.id}`)].join(" · ");
}

function show({ state, info, latest, remarks, spectra, in_place }) {
  if (station?.surveying !== state.surveying) $("in-place").checked = state.surveying || in_place;
  station = state;
  showBanner(state);
  showPrompt(state.prompt);
  showLatest(latest);
  showInfo(info);
  const waiting = state.waiting_samples.map((each) => `${each.sample} (job ${each.job}) waits for ${each.needs}.`);
  const notices = [...state.waiting_for, ...state.warnings].map((notice) => notice.text);
  $("notices").replaceChildren(...[...remarks, ...notices, ...waiting].map((text) => make("li", text)));
  $("xrays-off").hidden = state.xrays !== "may_be_on";
  $("survey").textContent = state.surveying ? "Stop survey" : "Start survey";
  $("bag").hidden = !state.surveying;
  const isBusy = state.state === "measuring" || state.prompt !== null;
  for (const button of document.querySelectorAll("[data-idle]")) button.disabled = isBusy;
  for (const [sensor, spectrum] of Object.entries(spectra)) drawSpectrum(sensor, spectrum);
}

async function refreshMap() {
  const attribute = $("attribute").value;
  const wanted = JSON.stringify([station?.seq, station?.job, attribute]);
  if (!station || isMapping || wanted === mapped) return;
  isMapping = true;
  try {
    const points = await (await fetch(`api/points?${new URLSearchParams({ attribute })}`)).json();
    const rejected = points.filter((point) => point[2] === null).length;
    $("map").hidden = points.length === 0;
    if (points.length) await drawMap(points, $("attribute").selectedOptions[0]?.title ?? "");
    $("map-note").textContent = points.length ? `${points.length} points shown${rejected ? `, ${rejected} of them crossed for want of a value` : ""}.` : "No result of this job has a position yet.";
    mapped = wanted;
  } catch {
    // The banner reports a broken link.
  }
  isMapping = false;
}

function listen() {
  events?.close();
  events = new EventSource("api/events");
  events.onmessage = (event) => {
    heardAt = Date.now();
    show(JSON.parse(event.data));
  };
}

// A page that has lost the station must not go on saying that X-rays are off.
function watchLink() {
  if (Date.now() - heardAt < SILENCE_MS) return;
  $("banner").dataset.look = station && station.xrays !== "off" ? "xrays" : "unknown";
  $("headline").textContent = "No link to the station";
  $("subline").textContent = "Whether X-rays are on is unknown. Look at the instrument.";
  $("prompt").hidden = true;
  listen();
}

async function task(button) {
  const what = button.dataset.task;
  const isMap = what === "map" || what === "zones";
  const format = isMap || $("format").value !== "png" ? $("format").value : "csv";
  const output = what === "repredict" ? $("message") : $("download");
  report(output, { status: "ok", message: "Working…" });
  const response = await post("task", JSON.stringify({ what: isMap ? "map" : what, format, attribute: what === "map" ? $("attribute").value : "" }));
  report(output, response);
  const file = response.data?.file;
  if (file) output.append(" ", make("a", `Download ${file}`, { href: `downloads/${file}`, download: file }));
}

function onSubmit(id, action) {
  $(id).onsubmit = async (event) => {
    event.preventDefault();
    if (await action(Object.fromEntries(new FormData($(id))), event.submitter)) $(id).reset();
    window.scrollTo(0, 0);
  };
}

onSubmit("measure", () => command("measure", { sample: $("sample").value, in_place: $("in-place").checked }));
onSubmit("job", (fields) => command("job", fields));
onSubmit("correct", ({ sample, to }, { value }) =>
  value === "relabel" ? command(value, { sample, to }) : (value !== "void" || confirm(`Void sample ${sample}?`)) && command(value, { sample }),
);
onSubmit("model", async ({ file, mode }) => report($("message"), await post(`model?${new URLSearchParams({ mode, name: file.name })}`, file)));
for (const name of ["stop", "reference", "blank", "check"]) $(name).onclick = () => command(name);
$("new-lamp").onclick = () => command("reference", { new_lamp: true });
$("survey").onclick = () => command("survey", { running: !station.surveying });
$("bag").onclick = async () => $("sample").reportValidity() && (await command("bag", { sample: $("sample").value })) && $("measure").reset();
$("xrays-off").onclick = () => confirm("Is the XRF switched off, with its warning lights dark?") && command("xrays-off");
$("attribute").onchange = refreshMap;
for (const button of document.querySelectorAll("[data-task]")) button.onclick = () => task(button);

heardAt = Date.now();
listen();
setInterval(watchLink, SILENCE_MS / 2);
setInterval(refreshMap, MAP_EVERY_MS);
