// Samples: a job's samples, bags, waypoints and checks, to search and to download.

import { onSubmit } from "../answers.js";
import { $, fillIfChanged, make, matches, setText, tag } from "../dom.js";
import { onSheet, sheet, taskOnJob, viewedJob } from "../job.js";
import { qualityTag } from "../result.js";
import { onView, view } from "../router.js";
import { joined, moment } from "../words.js";
import { linkTo } from "./reading.js";

const AT_A_TIME = 50;
const KINDS = { check: "check soil" };

let shown = AT_A_TIME;

function show() {
  if (view !== "samples") return;
  const found = sheet.rows.filter((row) => matches($("sample-search").value, [row.id, row.kind, row.quality, row.lab, row.model]));
  setText($("samples-title"), `Samples of ${viewedJob()}`);
  const none = sheet.job === null ? "Reading…" : "It has no samples, bags or checks yet.";
  setText($("sample-count"), sheet.rows.length ? `${found.length} of ${sheet.rows.length}, the newest first` : none);
  fillIfChanged($("sample-list"), found.slice(0, shown), (rows) => rows.map(item));
  $("more-samples").hidden = found.length <= shown;
}

function item(row) {
  const lab = row.lab && tag(`lab ${row.lab}`, row.lab === "received" ? "good" : "");
  const title = make("span", { className: "title" }, make("b", {}, row.id), qualityTag(row.quality), lab);
  const detail = make("small", {}, joined(KINDS[row.kind] ?? row.kind, moment(row.time), row.model && `model ${row.model}`));
  return make("li", {}, make("a", { className: "button", href: linkTo(row) }, title, detail));
}

$("sample-search").oninput = () => {
  shown = AT_A_TIME;
  show();
};
$("more-samples").onclick = () => {
  shown += AT_A_TIME;
  show();
};
onSubmit($("list-file"), (fields) => taskOnJob($("list-file"), { task: "ListFile", ...fields }));
onSheet(show);
onView(show);
