// Station: its instruments, references, checks, models and store.

import { ask, command, onSubmit, onTap, report, say, task } from "../answers.js";
import { $, fillFacts, fillIfChanged, make, setText, table } from "../dom.js";
import { viewedJob } from "../job.js";
import { lookup, onState, post, repeat, station } from "../link.js";
import { onView, view } from "../router.js";
import { counted, figure, joined, moment, size } from "../words.js";

const INSTRUMENTS = { xrf: "XRF", visnir: "vis-NIR", gnss: "GNSS" };
const CHECKS = { blank: "Blank", check: "Check soil" };
const MODES = { station: "For samples", moving: "For surveys" };

const notice = (code) => [...station.state.waiting_for, ...station.state.warnings].find((each) => each.code === code)?.text;

function showInfo({ info }) {
  if (view !== "station") return;
  setText($("station-title"), `Station ${info.station}`);
  const instruments = Object.entries(info.instruments).map(([kind, name]) => [INSTRUMENTS[kind], joined(name ?? "Not connected", notice(kind))]);
  fillFacts($("instruments"), [...instruments, ["soilfuse", info.version]]);
  fillIfChanged($("models"), info.models, () => {
    const models = Object.entries(info.models);
    if (!models.length) return make("p", {}, "There is no model. Every scan is stored, and a field can be mapped from its bags alone.");
    const isShared = info.models.station?.id === info.models.moving?.id;
    return isShared ? modelParts("For samples and surveys", info.models.station) : models.flatMap(([mode, model]) => modelParts(MODES[mode], model));
  });
  setText($("repredict"), `Repredict job ${viewedJob()}`);
}

function modelParts(title, { id, recipe, sensors, synthetic, validation, attributes }) {
  const rows = Object.entries(attributes).map(([name, { unit, scores, has_skill, has_skill_on_new_fields }]) => [
    [name, " ", make("small", {}, unit)],
    scores ? figure(scores.rmse) : "–",
    scores ? scores.r2.toFixed(2) : "–",
    has_skill ? { true: "any field", false: "own fields", null: "given" }[has_skill_on_new_fields] : "withheld",
  ]);
  const about = joined(id, recipe, sensors.map((sensor) => INSTRUMENTS[sensor]).join(" and "), synthetic && "SYNTHETIC soil");
  return [
    make("h3", {}, title),
    make("p", { className: "aside" }, about),
    table(["Attribute", "RMSE", "R²", "Values"], rows),
    make("p", { className: "aside" }, `The scores are over its whole library, and may be lower within one field. Validation: ${validation}`),
  ];
}

async function readStation() {
  const found = await lookup("station");
  if (!found) return;
  const { white, checks, has_broker, free_bytes, store_bytes } = found;
  if (white) {
    const age = white.age_s === null ? "None has been taken since it was connected." : `It was taken ${Math.floor(white.age_s / 60)} min ago.`;
    setText($("white"), `${age} ${notice("reference") ? "One is due now." : `One is due every ${figure(white.every_minutes)} min.`}`);
  }
  fillFacts($("checks"), Object.entries(CHECKS).map(([kind, name]) => [name, kind in checks ? lastCheck(checks[kind], kind) : "Not set up"]));
  const { backlog } = station.state;
  const sending = backlog ? `${counted(backlog, "result")} to send` : "All results are sent";
  fillFacts($("store"), [
    ["Backlog", has_broker ? joined(sending, notice("broker"), notice("held")) : "No broker is set up. Results stay in the store."],
    ["Disk", `${size(free_bytes)} free. The store takes ${size(store_bytes)}.`],
  ]);
}

const lastCheck = (last, kind) => joined(last ? `${last.passed ? "Passed" : "FAILED"}, ${moment(last.time)}` : "None yet", notice(kind) && "Due now");

onSubmit($("model"), async ({ file, mode }) => {
  say($("model"), "working", "Working…");
  report($("model"), await post(`model?${new URLSearchParams({ mode, name: file.name })}`, file), { restsOn: modelsInUse });
});

const modelsInUse = () => JSON.stringify(Object.values(station.info.models).map((model) => model.id));

onTap($("repredict"), async () => {
  const repredict = (may_lose_values) =>
    task($("repredict"), { task: "Repredict", job: viewedJob(), may_lose_values }, { restsOn: () => viewedJob() + modelsInUse() });
  const tried = await repredict(false);
  if (tried?.data?.would_lose_values && (await ask($("repredict"), tried.message, "Repredict anyway"))) await repredict(true);
});

onTap($("new-lamp"), () => command($("new-lamp"), "reference", { new_lamp: true }));
onTap($("backup"), () => task($("backup"), { task: "Backup" }));
onState(showInfo);
onView(() => showInfo(station));
onView(repeat(readStation, 1000, () => view === "station"));
