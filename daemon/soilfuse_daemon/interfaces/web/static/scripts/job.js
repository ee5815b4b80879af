// The job that this phone looks at, which need not be the one that the station records, and what is in it.

import { task } from "./answers.js";
import { $, setText } from "./dom.js";
import { lookup, onState, repeat, station } from "./link.js";
import { onView, view } from "./router.js";

const EMPTY = { job: null, version: "", rows: [], boundary: [], lab_attributes: [], next_sample: "", next_bag: "" };

export let sheet = EMPTY;
const listeners = [];
const versions = { sheet: "", survey: "" }; // the viewed job's, which outlast a visit to Measure
let survey = { job: null, seq: null }; // when its version was last read

export const onSheet = (listener) => listeners.push(listener);

export const viewedJob = () => sessionStorage.viewedJob ?? station.state.job;

export const isRecorded = () => viewedJob() === station.state.job;

// Looking at the recorded job means following the station to its next.
export function lookAt(job) {
  if (job === station.state.job) delete sessionStorage.viewedJob;
  else sessionStorage.viewedJob = job;
  update();
}

// What a map, a plan or a file of the viewed job rests on. A survey's new points count once it has stopped.
export function jobVersion() {
  return JSON.stringify([viewedJob(), versions.sheet, (isRecorded() && station.state.surveying) || versions.survey]);
}

// Measure is always of the recorded job.
const wantedJob = () => (view === "measure" ? station.state.job : viewedJob());

export async function readSheet() {
  const job = wantedJob();
  const found = await lookup("job", { job, known: sheet.job === job ? sheet.version : "" });
  if (found?.version && job === wantedJob()) take({ ...found, job });
  if (job !== viewedJob()) return;
  if (found) versions.sheet = found.version ?? sheet.version;
  if (view === "finish" || view === "samples") await readSurveyVersion(job);
}

// A task that makes something of the viewed job. Its answer goes when the job changes, or what else it `restsOn`.
export async function taskOnJob(control, fields, restsOn = () => "") {
  await readSheet();
  return task(control, { job: viewedJob(), ...fields }, { restsOn: () => jobVersion() + restsOn() });
}

async function readSurveyVersion(job) {
  const { seq, surveying } = station.state;
  if ((survey.job === job && survey.seq === seq) || (surveying && isRecorded())) return;
  const version = await lookup("survey", { job });
  if (version !== null) [survey, versions.survey] = [{ job, seq }, version];
}

function take(newSheet) {
  sheet = newSheet;
  for (const listener of listeners) listener();
}

const readSheetNow = repeat(readSheet, 1000, () => true);

function update() {
  if (sheet.job !== null && sheet.job !== wantedJob()) take(EMPTY);
  $("looking").hidden = isRecorded() || view === "measure" || view === "jobs";
  setText($("looking").firstChild, `Looking at ${viewedJob()}. The station records ${station.state.job}.`);
  if (sheet.job === null) readSheetNow();
}

$("looking").lastChild.onclick = () => lookAt(station.state.job);
onState(update);
onView(update);
onView(readSheetNow);
