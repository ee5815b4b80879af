// Field: the map of the viewed job, with its key.

import { $, fillIfChanged, make, setText } from "../dom.js";
import { isRecorded, onSheet, sheet, viewedJob } from "../job.js";
import { onPoll, poll, repeat, station } from "../link.js";
import { classesOf, colourOf, keyItems, NO_VALUE, ZONE_COLOURS } from "../map/classes.js";
import { LiveMap } from "../map/live_map.js";
import { Survey } from "../map/survey.js";
import { onView, view } from "../router.js";
import { counted, figure, joined } from "../words.js";
import { goal } from "./driving.js";
import { linkTo } from "./reading.js";

const ZONES = ""; // in place of an attribute
const SYMBOLS = { sample: "▲ sample", bag: "■ bag", waypoint: "◇ waypoint" };
const GROWTH = 1.1; // of the points, after which the classes are chosen again

const map = new LiveMap($("map"), { onMode: showMode, onTap: showTapped });
const { scene } = map;
let job = null;
let classes = { edges: [], key: [] };
let classed = { survey: null, version: null, count: 0 };
let driven = "";

// Those of the models in use, and of any that gave this job's values.
function attributeUnits() {
  const units = {};
  for (const model of Object.values(station.info.models)) {
    for (const [name, { unit, has_skill }] of Object.entries(model.attributes)) if (has_skill) units[name] = unit;
  }
  return { ...units, ...scene.survey?.units };
}

function offerAttributes() {
  const units = attributeUnits();
  fillIfChanged($("attribute"), units, () => [
    ...Object.entries(units).map(([name, unit]) => make("option", { value: name }, unit ? `${name} (${unit})` : name)),
    make("option", { value: ZONES }, "Spectral zones"),
  ]);
  const chosen = localStorage.attribute;
  $("attribute").value = chosen === ZONES || Object.hasOwn(units, chosen) ? chosen : (Object.keys(units)[0] ?? ZONES);
}

// A survey that is read anew takes the place of the last only once it is whole.
async function readSurvey() {
  offerAttributes();
  const attribute = $("attribute").value;
  const isWanted = () => view === "field" && job === survey.job && $("attribute").value === attribute;
  const shown = scene.survey;
  const survey = shown?.attribute === attribute && !shown.isOutOfDate ? shown : new Survey(job, attribute);
  if (!(await survey.readPoints(isWanted)) || !isWanted()) return;
  const hasMoreZones = survey.counts.valueless > 0 && (await survey.readZones());
  if (!isWanted()) return;
  scene.survey = survey;
  showScene();
  if (hasMoreZones) readSurveyNow();
}

const readSurveyNow = repeat(readSurvey, 700, () => view === "field" && job === viewedJob());

function showScene() {
  const { survey } = scene;
  const attribute = survey?.attribute;
  const rows = sheet.job === job ? sheet.rows.filter((row) => row.lat !== null && row.quality !== "voided") : [];
  const valued = survey ? survey.values.length - survey.counts.valueless : 0;
  if (classed.survey !== survey || classed.version !== sheet.version || valued > GROWTH * classed.count) {
    classes = classesOf([...(survey?.values ?? []), ...rows.map((row) => row.values[attribute] ?? null)]);
    classed = { survey, version: sheet.version, count: valued };
  }
  const own = classes;
  scene.colourAt = (index) => (survey.values[index] === null ? (ZONE_COLOURS[survey.zones.get(survey.numbers[index]) - 1] ?? NO_VALUE) : colourOf(own, survey.values[index]));
  scene.palette = JSON.stringify([classes.edges, survey?.zoning]);
  scene.boundary = sheet.job === job ? sheet.boundary : [];
  scene.marks = rows.map((row) => markOf(row, row.values[attribute] ?? null)).filter(Boolean);
  showKey();
  map.redraw();
}

// A waypoint is no longer marked once a bag stands for it.
function markOf({ id, kind, number, lat, lon, lab, is_to_visit, values }, value) {
  const isMeasured = kind === "sample" || Object.keys(values).length > 0;
  const symbol = is_to_visit ? "waypoint" : kind === "bag" || lab === "received" ? "bag" : isMeasured ? "sample" : null;
  return symbol && { id, number, lat, lon, symbol, value, colour: value === null ? undefined : colourOf(classes, value) };
}

function showKey() {
  const { survey, marks, boundary } = scene;
  const { unplaced = 0, degraded = 0, valueless = 0 } = survey?.counts ?? {};
  const zones = survey?.zones.size ? ZONE_COLOURS.map((colour, index) => ({ colour, label: `zone ${index + 1}` })) : [];
  const symbols = Object.entries(SYMBOLS).filter(([symbol]) => marks.some((mark) => mark.symbol === symbol));
  fillIfChanged($("map-key"), [...classes.key, ...zones, ...symbols.map(([, label]) => ({ label }))], keyItems);
  const count = survey?.lats.length ?? 0;
  const hasValues = survey?.attribute !== ZONES;
  const notes = [
    survey ? counted(count, "point") : "Reading…",
    hasValues && valueless && `${valueless} with no value`,
    hasValues && degraded && `${degraded} degraded`,
    unplaced && `${unplaced} more with no position`,
    zones.length && "Zones are soil that looks alike, not values",
  ];
  setText($("map-note"), joined(...notes));
  $("map-empty").hidden = !survey || count + marks.length + boundary.length > 0;
  const last = survey?.values.at(-1) ?? null;
  setText($("here"), last !== null && isRecorded() && station.state.state === "surveying" ? figure(last) : "");
}

function showMode(mode) {
  $("whole-field").setAttribute("aria-pressed", mode === "whole");
  $("follow").setAttribute("aria-pressed", mode === "following");
}

function showTapped(tapped) {
  $("tapped").hidden = !tapped;
  if (!tapped) return;
  $("tapped").href = linkTo(tapped);
  setText($("tapped"), `${joined(tapped.id ?? "Point", tapped.value !== null && figure(tapped.value))} ›`);
}

onPoll(({ vehicle }) => {
  if (view !== "field") return;
  if (job !== viewedJob()) {
    [job, scene.survey] = [viewedJob(), null];
    map.startOver();
    showTapped(null);
    showScene();
    readSurveyNow();
  }
  Object.assign(scene, { vehicle: poll.isInDoubt ? null : vehicle, goal: goal() });
  const now = JSON.stringify([scene.vehicle, scene.goal?.id]);
  if (now !== driven) map.redraw();
  driven = now;
});

$("attribute").onchange = () => {
  localStorage.attribute = $("attribute").value;
  scene.survey = null; // or the last one's colours would stand under this one's name
  showTapped(null);
  showScene();
  readSurveyNow();
};
$("zoom-in").onclick = () => map.zoom(1.6);
$("zoom-out").onclick = () => map.zoom(1 / 1.6);
$("whole-field").onclick = () => map.setMode("whole");
$("follow").onclick = () => map.setMode("following");
onSheet(() => view === "field" && showScene());
onView(readSurveyNow);
