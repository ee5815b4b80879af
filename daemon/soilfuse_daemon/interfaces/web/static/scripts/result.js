// A result: its values with their intervals, and its flags in words.

import { make, table, tag } from "./dom.js";
import { figure, joined, moment } from "./words.js";

const LOOKS = { ok: "good", passed: "good", degraded: "doubt", waiting: "doubt", rejected: "bad", failed: "bad" };

export const qualityTag = (quality) => quality && tag(quality, LOOKS[quality]);

export const heading = (name, quality) => make("div", { className: "title" }, make("h2", {}, name), qualityTag(quality));

export function resultParts(result, flags) {
  const rows = Object.entries(result.values).map(([name, value]) => [
    [name, " ", make("small", {}, result.units[name])],
    make("td", { className: "value" }, value === null ? "–" : figure(value)),
    value === null ? "withheld" : `${figure(result.lo[name])} to ${figure(result.hi[name])}`,
  ]);
  const place = result.lat === null ? "no position" : `${result.lat.toFixed(6)}, ${result.lon.toFixed(6)}`;
  return [
    heading(result.sample, result.flags.includes("voided") ? "voided" : result.quality),
    make("p", { className: "aside" }, joined(moment(result.time), place, result.model && `model ${result.model}`)),
    result.quality !== "rejected" && rows.length > 0 && table(["Attribute", "Value", "90 % interval"], rows),
    make("ul", { className: "flags" }, flags.map(flagItem)),
  ];
}

const flagItem = ({ name, effect, advice }) => make("li", { className: effect }, make("b", {}, name), ` ${advice}`);
