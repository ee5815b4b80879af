// Choosing a rule, and its settings. A setting that the rule requires is never filled in for the user.

import { task } from "../answers.js";
import { $, fill, make, setText, suggest } from "../dom.js";
import { onSheet, sheet } from "../job.js";
import { lookup, repeat, station } from "../link.js";
import { view } from "../router.js";
import { joined } from "../words.js";

const LIMITS = {
  least: "The least rate that the spreader gives",
  most: "The most that may be spread",
  step: "The step between rates",
  blank: "For ground that is not mapped: “mean”, or a rate",
  density: "The soil's density in kg/dm³, if the lab's units are by weight and the rule's by volume",
};

let rules = null;

export function chosenRule() {
  const filled = (part) => Object.fromEntries([...$("plan").querySelectorAll(`[data-part=${part}]`)].map((input) => [input.dataset.key, typed(input)]).filter(([, text]) => text));
  return { name: $("rule").value, settings: filled("settings"), inputs: filled("inputs") };
}

// A phone's keypad may have only a decimal comma. One before three digits could part thousands, and is refused.
const typed = (input) => input.value.trim().replace(/^(\d+),(\d{1,2})$/, "$1.$2");

async function readRules(chosen = localStorage.rule) {
  const found = await lookup("rules");
  if (!found) return;
  rules = found;
  fill($("rule"), Object.entries(rules).map(([name, { region }]) => make("option", { value: name }, joined(name, region))));
  if (Object.hasOwn(rules, chosen)) $("rule").value = chosen;
  suggest($("methods"), Object.values(rules).flatMap((rule) => Object.values(rule.inputs).flatMap((input) => input.method ?? [])));
  showRule();
}

function showRule() {
  const rule = rules[$("rule").value];
  setText($("rule-about"), `${joined(`${rule.product} in ${rule.unit}`, rule.source)}. Rules are local, and the agronomist's choice.`);
  const settings = Object.entries(rule.settings).map(([key, usual]) => {
    const range = rule.ranges[key] && `${rule.ranges[key][0]} to ${rule.ranges[key][1]}`;
    return field("settings", key, joined(rule.meanings[key], range), { required: true, inputMode: "decimal", value: usual === "required" ? "" : usual });
  });
  const inputs = Object.entries(rule.inputs).map(([key, input]) => {
    const { unit, method = [], depth, attribute } = typeof input === "string" ? { unit: input } : input;
    const needs = joined(unit && `In ${unit}`, [method].flat().map((name) => `Method: ${name}`)[0], depth && `Depth: ${depth} cm`);
    return field("inputs", key, needs, { list: "attribute-names", placeholder: attribute ?? key });
  });
  const hint = make("p", { className: "aside" }, "If the job has another name for one, give that. Or give one value for the whole field.");
  fill($("rule-fields"), settings, make("h3", {}, "From the maps"), hint, inputs);
  const limits = Object.entries(LIMITS).filter(([key]) => !(key in rule.settings));
  fill($("rule-limits"), limits.map(([key, meaning]) => field("settings", key, key === "density" ? meaning : `${meaning}, in ${rule.unit}`, { placeholder: rule[key] ?? "" })));
}

function field(part, key, meaning, properties) {
  const input = make("input", { "data-part": part, "data-key": key, autocomplete: "off", autocapitalize: "off", ...properties });
  return make("label", {}, key, make("small", {}, meaning), input);
}

$("rule").onchange = () => {
  localStorage.rule = $("rule").value;
  showRule();
};

$("own-rule").onchange = async ({ target }) => {
  const kept = target.files.length > 0 && (await task(target, { task: "KeepRule" }, { files: [...target.files] }));
  target.value = "";
  if (kept) await readRules((localStorage.rule = kept.data.name));
};

onSheet(() => {
  const predicted = Object.values(station.info.models).flatMap((model) => Object.keys(model.attributes));
  suggest($("attribute-names"), [...sheet.lab_attributes, ...predicted]);
});
repeat(readRules, 1000, () => view === "finish" && rules === null);
