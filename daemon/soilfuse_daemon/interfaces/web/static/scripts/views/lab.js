// The lab's file. It is read first, so that its units and methods can be stated, and only then taken in.

import { clearAnswer, onSubmit, task } from "../answers.js";
import { $, fill, make, setText } from "../dom.js";
import { onSheet, readSheet, sheet, viewedJob } from "../job.js";
import { view } from "../router.js";
import { counted, figure } from "../words.js";

const MOST_NAMED = 12;

const form = $("lab");
const { files, sheet: sheetName, id_column, columns, depth } = form.elements;
let rows = []; // one for each column of values, with its inputs
let job = null;

function send(fields) {
  const named = columns.value.split(",").map((name) => name.trim()).filter(Boolean);
  const reading = { job: viewedJob(), sheet: sheetName.value.trim(), id_column: id_column.value.trim(), columns: named };
  return task(form, { ...reading, ...fields }, { files: [...files.files], restsOn: viewedJob });
}

async function read() {
  showColumns({});
  if (files.files.length) showColumns((await send({ task: "ReadLab" }))?.data ?? {});
  else clearAnswer(form);
}

function showColumns(found) {
  rows = Object.entries(found).map(([name, { unit, median }]) => ({
    name,
    about: `${name}, around ${figure(median)} ${unit}`,
    isTaken: make("input", { type: "checkbox", checked: true }),
    unit: make("input", { value: unit, disabled: unit !== "", autocomplete: "off", autocapitalize: "off", "aria-label": `Unit of ${name}` }),
    method: make("input", { list: "methods", autocomplete: "off", autocapitalize: "off", "aria-label": `Method of ${name}` }),
  }));
  fill(
    $("lab-columns"),
    rows.map(({ about, isTaken, unit, method }) => {
      const stated = make("div", { className: "row" }, make("label", {}, "Unit", unit), make("label", {}, "Method", method));
      return make("fieldset", {}, make("legend", {}, make("label", { className: "tick" }, isTaken, about)), stated);
    }),
  );
  $("lab-stated").hidden = rows.length === 0;
}

onSubmit(form, async () => {
  if (!rows.length) return read();
  const taken = rows.filter((row) => row.isTaken.checked);
  const stated = (what) => Object.fromEntries(taken.map((row) => [row.name, row[what].value.trim()]).filter(([, text]) => text));
  const only = taken.length < rows.length && { columns: taken.map((row) => row.name) };
  if (!taken.length) return rows[0].isTaken.focus();
  if (!(await send({ task: "TakeLab", units: stated("unit"), methods: stated("method"), depth: depth.value.trim(), ...only }))) return;
  files.value = ""; // so that choosing the same file again, once it is corrected, reads it again
  showColumns({});
  form.querySelector(":scope > .answer").scrollIntoView({ block: "nearest" });
  await readSheet();
});

for (const input of [files, sheetName, id_column, columns]) input.onchange = read;

onSheet(() => {
  if (view === "measure") return;
  if (job !== viewedJob()) {
    job = viewedJob();
    form.reset();
    showColumns({});
  }
  const received = sheet.rows.filter((row) => row.lab === "received");
  const awaited = sheet.rows.filter((row) => row.lab === "awaited").map((row) => row.id);
  const has = received.length ? `The job has ${sheet.lab_attributes.join(", ")} for ${counted(received.length, "sample")}.` : "The job has no lab values yet.";
  const names = awaited.slice(0, MOST_NAMED).join(", ") + (awaited.length > MOST_NAMED ? ` and ${awaited.length - MOST_NAMED} more` : "");
  setText($("lab-status"), awaited.length ? `${has} Awaited: ${names}.` : has);
});
