// Jobs: the list, the one that is looked at, and a new one.

import { clearAnswer, command, onSubmit, onTap, say, task } from "../answers.js";
import { $, fillIfChanged, make, matches, setText, suggest, tag } from "../dom.js";
import { isRecorded, lookAt, onSheet, readSheet, sheet, viewedJob } from "../job.js";
import { lookup, onState, post, repeat, station } from "../link.js";
import { onView, view } from "../router.js";
import { counted, joined } from "../words.js";

const MOST_LISTED = 30;

let jobs = [];
let edited = ""; // the details that the form was last filled with

export async function readJobs() {
  jobs = (await lookup("jobs")) ?? jobs;
  suggest($("job-names"), jobs.map((each) => each.job));
  suggest($("clients"), jobs.map((each) => each.client));
  suggest($("farms"), jobs.map((each) => each.farm));
  show();
  return jobs;
}

export function holdings({ points, samples, bags, analysed, first, last }) {
  const counts = [[points, "point"], [samples, "sample"], [bags, "bag"]].map(([count, noun]) => count && counted(count, noun));
  return joined(...counts, analysed && `${analysed} analysed`, first === last ? first : `${first} to ${last}`) || "Nothing in it yet";
}

function show() {
  // The recorded job is in the store only once it holds something.
  const all = jobs.some((each) => each.job === station.state.job) ? jobs : [{ job: station.state.job }, ...jobs];
  const found = all.filter(({ job, client, farm }) => matches($("job-search").value, [job, client, farm]));
  fillIfChanged($("job-list"), [found, station.state.job, viewedJob()], () => [
    ...found.slice(0, MOST_LISTED).map(item),
    found.length > MOST_LISTED && make("li", { className: "aside" }, `Search to find the other ${found.length - MOST_LISTED}.`),
  ]);
  const viewed = all.find((each) => each.job === viewedJob()) ?? {};
  setText($("job-title"), viewedJob());
  const role = isRecorded() ? "The station records into this job." : "This phone is only looking at this job.";
  setText($("job-facts"), `${role} ${holdings(viewed)}. It has ${viewed.boundary ? "a" : "no"} boundary.`);
  $("record-job").hidden = isRecorded();
}

function item(each) {
  const onclick = () => {
    lookAt(each.job);
    clearAnswer($("record-job"));
    clearAnswer($("edit-job"));
    show();
    $("job-title").focus({ preventScroll: true });
    $("job").scrollIntoView({ block: "nearest" });
  };
  const title = make("span", { className: "title" }, make("b", {}, each.job), each.job === station.state.job && tag("recording", "good"));
  const lines = [joined(each.client, each.farm), holdings(each)].map((text) => make("small", {}, text));
  return make("li", {}, make("button", { onclick, "aria-current": each.job === viewedJob() }, title, lines));
}

function save(form, job, is_new) {
  const { client, farm, field, boundary, drops_boundary } = form.elements;
  const details = { client: client.value, farm: farm.value, field: field.value, drops_boundary: drops_boundary?.checked };
  return task(form, { task: "SaveJob", job, is_new, ...details }, { files: [...boundary.files] });
}

const newJob = $("new-job").querySelector("form");
onSubmit(newJob, async ({ job }) => {
  const made = await save(newJob, job, true);
  if (!made) return;
  const changed = await post("command/job", JSON.stringify({ name: made.data.job }));
  const isChanged = changed.status === "ok";
  say(newJob, isChanged ? "ok" : "asks", `${made.message}\n${isChanged ? "The station records into it." : changed.message}`);
  lookAt(isChanged ? station.state.job : made.data.job);
  newJob.reset();
  await readJobs();
});

onSubmit($("edit-job"), async () => {
  if (!(await save($("edit-job"), viewedJob(), false))) return;
  edited = "";
  await Promise.all([readSheet(), readJobs()]);
  fillForm();
});

onTap($("record-job"), async () => {
  if (await command($("record-job"), "job", { name: viewedJob() })) lookAt(station.state.job);
});

function fillForm() {
  const details = JSON.stringify([sheet.job, sheet.client, sheet.farm]);
  if (details === edited) return;
  edited = details;
  $("edit-job").reset();
  $("edit-job").elements.client.value = sheet.client ?? "";
  $("edit-job").elements.farm.value = sheet.farm ?? "";
}

$("job-search").oninput = show;
onSheet(fillForm);
onState(() => view === "jobs" && show());
onView(repeat(readJobs, 10_000, () => view === "jobs"));
