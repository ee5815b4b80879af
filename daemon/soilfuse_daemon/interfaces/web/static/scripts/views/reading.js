// One sample, bag, check or point, opened from the list or the map: its values, flags and spectra, and its corrections.

import { ask, clearAnswer, command, onSubmit, onTap, task } from "../answers.js";
import { $, fill, fillIfChanged, make, table } from "../dom.js";
import { lookAt, onSheet, readSheet, sheet, viewedJob } from "../job.js";
import { lookup } from "../link.js";
import { heading, resultParts } from "../result.js";
import { onView, query, view } from "../router.js";
import { spectraCharts } from "../spectra.js";
import { figure, joined, moment } from "../words.js";

const panel = $("corrections");
let opened = null; // the job and id by which a correction names it

// A measurement keeps its number through any correction. A bag has only its id.
export const linkTo = ({ id, number }) => `#samples?${new URLSearchParams(number ? { number } : { sample: id })}`;

const isOpen = () => view === "samples" && (query.has("number") || query.has("sample"));

function listedRow() {
  const named = sheet.rows.filter((row) => (query.has("number") ? row.number === Number(query.get("number")) : row.id === query.get("sample")));
  return named.find((row) => row.quality !== "voided") ?? named[0];
}

async function read() {
  const [address, row] = [location.hash, listedRow()];
  if (!isOpen() || sheet.job === null) return;
  if (!row && !query.has("number")) return showOnly(`Job ${viewedJob()} has no ${query.get("sample")}.`);
  if (row?.number && !query.has("number")) return location.replace(linkTo(row));
  const found = await lookup("reading", { job: viewedJob(), sample: row?.id, number: query.get("number") });
  if (address !== location.hash) return;
  if (found) show(found.sample ? found : bagReading(found, row), row);
  else showOnly("It could not be read.");
}

const bagReading = (found, row) => ({ ...found, job: viewedJob(), sample: row.id, kind: "bag", voided: row.quality === "voided", can_unvoid: true });

function showOnly(text) {
  fillIfChanged($("reading-body"), text, () => make("p", {}, text));
  fill($("reading-spectra"));
  panel.hidden = true;
}

function show(reading, row) {
  const { job, sample, kind, mode, voided, result, flags, lab, spectra } = reading;
  const place = row?.lat == null ? "no position" : `${row.lat.toFixed(6)}, ${row.lon.toFixed(6)}`;
  const labRows = lab.map(({ attribute, unit, value, method }) => [[attribute, " ", make("small", {}, unit)], figure(value), method || "–"]);
  fillIfChanged($("reading-body"), [result, row, lab], () => [
    ...(result ? resultParts(result, flags) : [heading(sample, row?.quality), make("p", { className: "aside" }, joined(kind, moment(row?.time), place))]),
    (kind === "blank" || kind === "check") && row && make("p", {}, `As a check: ${row.quality}.`),
    lab.length ? table(["The lab's", "Value", "Method"], labRows) : row?.lab === "awaited" && make("p", {}, "The lab's values are awaited."),
  ]);
  fill($("reading-spectra"), spectra.length ? spectraCharts(spectra) : make("p", { className: "aside" }, "No scans of it are stored."));

  panel.hidden = kind === "blank" || kind === "check";
  $("run").hidden = mode !== "moving";
  $("relabel").hidden = mode === "moving" || voided;
  if (opened?.job !== job || opened.sample !== sample) {
    for (const input of panel.querySelectorAll("input")) input.value = input.name === "to_job" ? job : sample;
  }
  opened = { job, sample };
  fillIfChanged($("correction-buttons"), buttonsFor(reading), (buttons) => buttons.map(correctionButton));
}

function buttonsFor({ sample, mode, stage, voided, can_unvoid, replicates = [], lab }) {
  const buttons = [];
  if (stage === "waiting" && !voided) buttons.push({ label: "Stop waiting for files", name: "finish" });
  if (mode !== "moving" && !voided) buttons.push({ label: "Void", name: "void", question: `Void ${sample}? It can be brought back.` });
  if (mode !== "moving" && voided && can_unvoid) buttons.push({ label: "Bring back", name: "unvoid" });
  if (replicates.length > 1 && !voided) {
    replicates.forEach((each, index) => {
      const [verb, name] = each.voided ? ["Bring back", "unvoid"] : ["Void", "void"];
      buttons.push({ label: `${verb} replicate ${index + 1}`, name, fields: { replicate: index + 1 } });
    });
  }
  if (lab.length) buttons.push({ label: "Withdraw the lab's values", question: `Make the maps without the lab's values for ${sample}?` });
  return buttons;
}

function correctionButton({ label, name, fields, question }) {
  const button = make("button", {}, label);
  onTap(button, async () => {
    if (question && !(await ask(button, question, "Yes"))) return;
    if (name) await command(panel, name, { ...opened, ...fields });
    else await task(panel, { task: "WithdrawLab", ...opened });
    await readSheet();
  });
  return button;
}

onSubmit($("relabel"), async ({ to, to_job }) => {
  const isDone = await command(panel, "relabel", { ...opened, to, to_job: to_job === opened.job ? null : to_job });
  if (isDone && !query.has("number")) {
    query.set("sample", to.trim());
    history.replaceState(null, "", `#samples?${query}`);
  }
  await readSheet();
});

onSubmit($("run"), async ({ through, to_job }, button) => {
  const what = through === opened.sample ? through : `the points from ${opened.sample} through ${through}`;
  if (!(await ask(button, `${button.textContent} ${what}?`, "Yes"))) return;
  await command(panel, button.value, { ...opened, through, ...(button.value === "move" && { to_job }) });
  await read();
});

onView(() => {
  $("reading").hidden = !isOpen();
  $("samples-view").classList.toggle("is-reading", isOpen());
  if (!isOpen()) return;
  if (query.has("job")) lookAt(query.get("job"));
  clearAnswer(panel);
  showOnly("Reading…");
  document.querySelector("main").scrollTo(0, 0);
  $("reading-body").focus({ preventScroll: true });
  read();
});
onSheet(read);
