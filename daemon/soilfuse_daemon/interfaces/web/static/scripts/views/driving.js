// Under the Field view's map: starting and ending a survey, the way to the next waypoint, and marking a bag.

import { ask, command, onSubmit, onTap, task } from "../answers.js";
import { $, make, setText } from "../dom.js";
import { IdBox } from "../id_box.js";
import { isRecorded, readSheet, sheet, viewedJob } from "../job.js";
import { drivesVisnir, onPoll, poll, station } from "../link.js";
import { wayTo } from "../map/plane.js";
import { view } from "../router.js";
import { signal } from "../signals.js";
import { distance, joined } from "../words.js";
import { holdings, readJobs } from "./jobs.js";

const COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"];
const TURNS = ["straight ahead", "ahead to the right", "to the right", "behind to the right", "behind", "behind to the left", "to the left", "ahead to the left"];
const USUAL_BAGS = 10;

const box = new IdBox($("bag-id"));
const skipped = new Set();
let reached = null; // the waypoint that the vehicle stands at

const vehicleNow = () => (poll.isInDoubt ? null : station.vehicle);
const toVisit = () => (isRecorded() ? sheet.rows.filter((row) => row.is_to_visit) : []);
const eighth = (degrees) => Math.round(((degrees + 720) % 360) / 45) % 8;

// The nearest waypoint that has no bag. One that was skipped comes again at the end.
export function goal() {
  const [vehicle, all] = [vehicleNow(), toVisit()];
  if (!vehicle || !all.length) return null;
  if (all.every((row) => skipped.has(row.id))) skipped.clear();
  const ways = all.filter((row) => !skipped.has(row.id)).map((row) => ({ ...row, ...wayTo(vehicle, row) }));
  return ways.reduce((nearest, way) => (way.metres < nearest.metres ? way : nearest));
}

function guide() {
  const [next, left] = [goal(), `${toVisit().length} to go`];
  const isThere = next !== null && next.metres <= sheet.bag_radius_m;
  if (isThere && reached !== next.id) signal("prompt");
  reached = isThere ? next.id : null;
  box.offer(reached ?? sheet.next_bag);
  $("guidance").hidden = toVisit().length === 0;
  $("arrow").style.visibility = next && !isThere ? "visible" : "hidden";
  if (!next) return say("No fix", left);
  if (isThere) return say(`At ${next.id}`, joined("Take the bag, and label it so", left));
  // The arrow is as the driver sees it. A vehicle that has not moved has no course, and then north is up.
  const { course_deg } = vehicleNow();
  $("arrow").style.rotate = `${next.bearing - (course_deg ?? 0)}deg`;
  say(`${distance(next.metres)} to ${next.id}`, joined(course_deg !== null && TURNS[eighth(next.bearing - course_deg)], COMPASS[eighth(next.bearing)], left));
}

function say(headline, detail) {
  setText($("guide-distance"), headline);
  setText($("guide-detail"), detail);
}

onPoll(({ state }) => {
  if (view !== "field") return;
  guide();
  for (const id of ["bag", "survey", "field-white"]) $(id).hidden = !(isRecorded() && drivesVisnir());
  setText($("survey"), state.surveying ? "End survey" : "Start survey");
  $("field-white").classList.toggle("is-due", state.waiting_for.some(({ code }) => code === "reference"));
});

onTap($("survey"), async () => {
  const { job, surveying } = station.state;
  if (surveying) {
    if (await ask($("survey"), `End the survey of job ${job}?`, "End it")) await command($("survey"), "survey", { running: false });
    return;
  }
  const listed = (await readJobs()).find((each) => each.job === job) ?? {};
  const question = `Survey job ${job}?\n${joined(listed.client, listed.farm, holdings(listed))}. For another field, choose its job first.`;
  if (await ask($("survey"), question, "Start")) await command($("survey"), "survey", { running: true, job });
});

onSubmit($("bag"), () =>
  box.use(async (sample) => {
    const isMarked = await command($("bag"), "bag", { sample });
    signal(isMarked ? "result" : "warning");
    await readSheet();
    guide();
    return isMarked;
  }),
);

onTap($("waypoints"), async () => {
  const count = make("input", { type: "number", min: 1, max: 1000, value: USUAL_BAGS, required: true, "aria-label": "How many bags" });
  const question = `How many bags will you take?${sheet.rows.some((row) => row.is_to_visit) ? " They replace the waypoints that have none." : ""}`;
  if (!(await ask($("waypoints"), question, "Choose", count))) return;
  await task($("waypoints"), { task: "ChooseWaypoints", job: viewedJob(), count: count.valueAsNumber }, { restsOn: viewedJob });
  skipped.clear();
  await readSheet();
});

$("skip").onclick = () => goal() && skipped.add(goal().id);
