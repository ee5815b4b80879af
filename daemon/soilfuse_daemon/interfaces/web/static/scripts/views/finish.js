// Finish: from the lab's file to the maps, the plan and the report. Each goes when the job changes under it.

import { onSubmit, onTap, say } from "../answers.js";
import { $, fill, make, setText, tag } from "../dom.js";
import { jobVersion, taskOnJob, viewedJob } from "../job.js";
import { onPoll } from "../link.js";
import { picture } from "../map/picture.js";
import { view } from "../router.js";
import "./lab.js";
import { chosenRule } from "./rule.js";

const TRUST = { "Clear pattern": "good", "Use the mean only": "bad" };

let job = null;
let mapsRestOn = null;
let planRestsOn = null;

const insisted = () => [...$("believed").querySelectorAll(":checked")].map((box) => box.value);
const mapChoices = () => JSON.stringify(insisted());
const planChoices = () => JSON.stringify([insisted(), chosenRule()]);
const trustTag = ([verdict]) => tag(verdict, TRUST[verdict] ?? "doubt");

const onField = (control, fields, restsOn) => taskOnJob(control, { insisted: insisted(), ...fields }, restsOn);

onTap($("show-maps"), async () => {
  const response = await onField($("show-maps"), { task: "ShowMaps" }, mapChoices);
  mapsRestOn = response && jobVersion() + mapChoices();
  fill($("maps"), response?.data.map(mapPart));
  if (response) offerToBelieve(response.data.flatMap((each) => each.set_aside));
});

function mapPart({ title, mean, trust, verdict, picture: shown }, index) {
  const summary = make("summary", {}, title, trustTag(trust));
  return make("details", { open: index === 0 }, summary, picture(shown, title), make("p", {}, `The mean is ${mean}. ${trust[1]}`), make("p", { className: "aside" }, verdict));
}

function offerToBelieve(ids) {
  const believed = insisted();
  const box = (id) => make("input", { type: "checkbox", value: id, checked: believed.includes(id) });
  fill($("believed"), [...new Set([...believed, ...ids])].map((id) => make("label", { className: "tick" }, box(id), `Believe ${id}: its label is right, and it is a real patch`)));
}

onSubmit($("map-file"), ({ of, format }) => onField($("map-file"), { task: "MapFile", format, of_zones: of === "zones" }, mapChoices));

onSubmit($("plan"), async () => {
  const response = await onField($("plan"), { task: "ShowPlan", rule: chosenRule() }, planChoices);
  showPlan(response?.data);
  if (response) $("plan-shown").scrollIntoView({ block: "start" });
});

function showPlan(plan) {
  planRestsOn = plan ? jobVersion() + planChoices() : null;
  $("plan-file").hidden = !plan;
  if (!plan) return fill($("plan-shown"));
  fill(
    $("plan-shown"),
    make("p", { className: "title" }, make("span", { className: "total" }, plan.total), plan.is_flat_advised && tag("A flat rate is advised", "bad")),
    make("h3", {}, `${plan.product} (${plan.unit})`),
    picture(plan.picture, `${plan.product} in ${plan.unit}`),
    plan.sentences.map((sentence) => make("p", {}, sentence)),
    Object.entries(plan.trust).map(([title, trust]) => make("p", { className: "title" }, make("span", {}, `Map of ${title}`), trustTag(trust))),
  );
}

const planFile = $("plan-file");
planFile.elements.format.onchange = ({ target }) => ($("spread-width").hidden = target.value !== "zip");
onSubmit(planFile, ({ format, width_m }) => {
  const restsOn = () => planChoices() + JSON.stringify([...new FormData(planFile)]);
  return onField(planFile, { task: "PlanFile", rule: chosenRule(), format, width_m: Number(width_m) }, restsOn);
});

onTap($("report"), () => onField($("report"), { task: "Report", rule: planRestsOn && chosenRule() }, () => mapChoices() + planRestsOn));

onPoll(() => {
  if (view !== "finish") return;
  setText($("finish-title"), `Finish ${viewedJob()}`);
  const isSameJob = job === viewedJob();
  if (!isSameJob) fill($("believed"));
  job = viewedJob();
  if (mapsRestOn && mapsRestOn !== jobVersion() + mapChoices()) {
    mapsRestOn = null;
    fill($("maps"));
    if (isSameJob) say($("show-maps"), "asks", "What the maps rested on has changed. Make them again.", { restsOn: viewedJob, isUnasked: true });
  }
  if (planRestsOn && planRestsOn !== jobVersion() + planChoices()) {
    showPlan(null);
    if (isSameJob) say($("plan"), "asks", "What the plan rested on has changed. Make it again.", { restsOn: viewedJob, isUnasked: true });
  }
});
