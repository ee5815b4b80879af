// Measure: the next id, and the last sample's result until it is dismissed. The prompt stands above every view.

import { command, onSubmit } from "../answers.js";
import { $, fillIfChanged, setText, suggest } from "../dom.js";
import { IdBox } from "../id_box.js";
import { onSheet, readSheet, sheet } from "../job.js";
import { isBusy, onState, station } from "../link.js";
import { resultParts } from "../result.js";
import { spectraCharts } from "../spectra.js";

const box = new IdBox($("sample"));
let isSent = false;
let wasSurveying = null;

const offerId = () => box.offer(isSent || isBusy() || sheet.job !== station.state.job ? "" : sheet.next_sample);

// A revision may change what was read, so it shows again.
const identity = (result) => `${result.id} ${result.revision}`;

function showResult({ sample }) {
  $("result").hidden = !sample || identity(sample.result) === sessionStorage.dismissed;
  if (!sample) return;
  fillIfChanged($("result-body"), sample, ({ result, flags }) => resultParts(result, flags));
  $("result-open").href = `#samples?${new URLSearchParams({ job: sample.result.job, sample: sample.result.sample })}`;
}

onState(({ state, in_place, spectra, spectra_version }) => {
  setText($("measure-title"), `Measure, in job ${state.job}`);
  if (wasSurveying !== state.surveying) $("in-place").checked = state.surveying || in_place;
  wasSurveying = state.surveying;
  offerId();
  showResult(station);
  fillIfChanged($("live-spectra"), spectra_version, () => spectraCharts(spectra ?? []));
});

onSheet(() => {
  offerId();
  suggest($("awaited"), sheet.rows.filter((row) => row.kind === "bag" && !row.quality).map((row) => row.id));
});

onSubmit($("measure"), () =>
  box.use(async (sample) => {
    isSent = true;
    offerId();
    const isDone = await command($("measure"), "measure", { sample, in_place: $("in-place").checked, full_time: $("full-time").checked });
    await readSheet();
    isSent = false;
    offerId();
    // For a keyboard or a barcode reader. On a phone it would only cover the result with keys.
    if (matchMedia("(pointer: fine)").matches && document.activeElement.matches("body, #prompt *")) $("sample").focus();
    return isDone;
  }),
);

$("dismiss").onclick = () => {
  sessionStorage.dismissed = identity(station.sample.result);
  showResult(station);
};
