// The operator's page, below its banner. Users' text only ever goes into textContent.

const MAP_EVERY_MS = 1500;
const MAP_PATIENCE_MS = 5000;

let $, make, post, report; // from safety.js
let charts = null; // a promise of charts.js
let station = null;
let drawn = "";
let mapped = "";
let isMapping = false;
let dismissed = null; // the seq of the sample's result that has been read

async function command(name, fields = {}) {
  $("message").textContent = "";
  const response = await post(`command/${name}`, JSON.stringify(fields));
  return response.message ? report($("message"), response) : true;
}

function showLatest(result, advice) {
  if (!result) {
    Object.assign($("latest-title"), { textContent: "No result yet", className: "" });
    $("values").hidden = true;
    $("flags").replaceChildren();
    return;
  }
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
  $("flags").replaceChildren(...result.flags.map((flag) => make("li", `${flag}: ${advice[flag]}`)));
}

function showInfo({ instruments, models }) {
  const attributes = Object.assign({}, models.station?.attributes, models.moving?.attributes);
  const names = Object.keys(attributes).filter((name) => attributes[name].has_skill);
  if (names.join() !== [...$("attribute").options].map((option) => option.value).join()) {
    $("attribute").replaceChildren(...names.map((name) => make("option", name, { value: name, title: attributes[name].unit })));
    if (names.includes(sessionStorage.attribute)) $("attribute").value = sessionStorage.attribute;
  }
  $("attribute").hidden = names.length === 0;
  const parts = Object.entries(instruments).map(([kind, name]) => name ?? `${kind} not connected`);
  $("about").textContent = [...parts, ...Object.entries(models).map(([mode, model]) => `${mode} model ${model.id}`)].join(" · ");
}

function show({ state, info, latest, sample, advice, remarks, spectra, spectra_version, in_place }) {
  if (station?.surveying !== state.surveying) $("in-place").checked = state.surveying || in_place;
  station = state;
  const isHeld = sample !== null && sample.seq !== dismissed && latest.mode === "moving";
  showLatest(isHeld ? sample : latest, advice);
  $("dismiss").hidden = !isHeld;
  $("dismiss").onclick = () => {
    dismissed = sample.seq;
    $("dismiss").hidden = true;
    showLatest(latest, advice);
  };
  showInfo(info);
  const waiting = state.waiting_samples.map((each) => `${each.sample} (job ${each.job}) waits for ${each.needs}.`);
  const notices = [...state.waiting_for, ...state.warnings].map((notice) => notice.text);
  $("notices").replaceChildren(...[...remarks, ...notices, ...waiting].map((text) => make("li", text)));
  $("xrays-off").hidden = state.xrays !== "may_be_on";
  $("survey").textContent = state.surveying ? "Stop survey" : "Start survey";
  $("bag").hidden = !state.surveying;
  const isBusy = state.state === "measuring" || state.prompt !== null;
  for (const button of document.querySelectorAll("[data-idle]")) button.disabled = isBusy;
  if (drawn !== spectra_version) charts.then(({ drawSpectrum }) => Object.entries(spectra).forEach(drawSpectrum));
  drawn = spectra_version;
}

async function refreshMap() {
  const attribute = $("attribute").value;
  const wanted = JSON.stringify([station?.seq, station?.job, attribute]);
  if (!station || isMapping || wanted === mapped) return;
  isMapping = true;
  try {
    const points = await (await fetch(`api/points?${new URLSearchParams({ attribute })}`, { signal: AbortSignal.timeout(MAP_PATIENCE_MS) })).json();
    const rejected = points.filter((point) => point[2] === null).length;
    $("map").hidden = points.length === 0;
    if (points.length) await (await charts).drawMap(points, $("attribute").selectedOptions[0]?.title ?? "");
    $("map-note").textContent = points.length ? `${points.length} points shown${rejected ? `, ${rejected} of them crossed for want of a value` : ""}.` : "No result of this job has a position yet.";
    mapped = wanted;
  } catch {
    // The banner reports a broken link.
  }
  isMapping = false;
}

async function task(button, yes = false) {
  const what = button.dataset.task;
  const isMap = what === "map" || what === "zones";
  const format = isMap || $("format").value !== "png" ? $("format").value : "csv";
  const output = what === "repredict" ? $("message") : $("download");
  report(output, { status: "ok", message: "Working…" });
  const asked = { what: isMap ? "map" : what, format, attribute: what === "map" ? $("attribute").value : "", yes };
  const response = await post("task", JSON.stringify(asked));
  report(output, response);
  // Not confirm(), which would freeze the page, and Stop with it.
  if (response.data?.needs_yes) {
    const anyway = make("button", "Repredict anyway", { type: "button" });
    anyway.onclick = () => task(button, true);
    output.append(" ", anyway);
  }
  const { folder, file } = response.data ?? {};
  if (file) output.append(" ", make("a", `Download ${file}`, { href: `downloads/${folder}/${file}`, download: file }));
}

function onSubmit(id, action) {
  $(id).onsubmit = async (event) => {
    event.preventDefault();
    const typed = () => JSON.stringify([...new FormData($(id))]);
    const sent = typed();
    const isDone = await action(Object.fromEntries(new FormData($(id))), event.submitter);
    if (isDone && typed() === sent) $(id).reset(); // or else the next id is already being typed
    window.scrollTo(0, 0);
  };
}

export function start(link) {
  ({ $, make, post, report } = link);
  charts = link.load("charts.js").then(async (module) => (await link.load("plotly.js"), module));
  onSubmit("measure", () => command("measure", { sample: $("sample").value, in_place: $("in-place").checked }));
  onSubmit("job", (fields) => command("job", fields));
  onSubmit("correct", ({ sample, to }, { value }) =>
    value === "relabel" ? command(value, { sample, to }) : (value !== "void" || confirm(`Void sample ${sample}?`)) && command(value, { sample }),
  );
  onSubmit("model", async ({ file, mode }) => report($("message"), await post(`model?${new URLSearchParams({ mode, name: file.name })}`, file)));
  for (const name of ["reference", "blank", "check"]) $(name).onclick = () => command(name);
  $("new-lamp").onclick = () => command("reference", { new_lamp: true });
  $("survey").onclick = () => command("survey", { running: !station.surveying });
  onSubmit("bag", (fields) => command("bag", fields));
  $("sample").value ||= sessionStorage.sample ?? "";
  $("sample").oninput = () => (sessionStorage.sample = $("sample").value);
  $("measure").onreset = () => delete sessionStorage.sample;
  $("xrays-off").onclick = () => confirm("Is the XRF switched off, with its warning lights dark?") && command("xrays-off");
  $("attribute").onchange = () => {
    sessionStorage.attribute = $("attribute").value;
    refreshMap();
  };
  for (const button of document.querySelectorAll("[data-task]")) button.onclick = () => task(button);
  link.listen(show);
  setInterval(refreshMap, MAP_EVERY_MS);
}
