// A map's colours, and its key.

import { make } from "../dom.js";

// Viridis, which keeps its order for the colour-blind.
const RAMP = [[68, 1, 84], [70, 50, 126], [54, 92, 141], [39, 127, 142], [31, 161, 135], [74, 193, 109], [160, 218, 57], [253, 231, 37]];
// Earths, which no value has, from the darkest soil.
export const ZONE_COLOURS = ["#6b3b1e", "#b5532a", "#dd9a55", "#e8cdb0"];
export const NO_VALUE = "#8d8d8d";
const CLASSES = 6;
const SAMPLED = 2000;

// `share` runs from 0 to 1.
export function shade(share) {
  const place = share * (RAMP.length - 1);
  const below = Math.min(Math.floor(place), RAMP.length - 2);
  return `rgb(${RAMP[below].map((low, channel) => Math.round(low + (place - below) * (RAMP[below + 1][channel] - low)))})`;
}

// The smallest of 1, 2 and 5 times a power of ten that is not below it.
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((step) => step * power).find((step) => step >= least * (1 - 1e-9));
}

// Even, round classes over all but the most extreme of the values, which may hold nulls.
export function classesOf(values) {
  const known = values.filter((value) => value !== null);
  const sorted = known.filter((_, index) => index % Math.ceil(known.length / SAMPLED) === 0).sort((a, b) => a - b);
  if (!sorted.length) return { edges: [], key: [] };
  const [low, high] = [0.02, 0.98].map((share) => sorted[Math.round(share * (sorted.length - 1))]);
  // A step is never under a fiftieth of the level, so that even soil does not look patchy.
  const step = roundStep(Math.max((high - low) / CLASSES, Math.abs(high) / 50, 1e-9));
  const first = Math.min(Math.floor(low / step) + 1, Math.floor(high / step));
  const edges = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => Number(((first + index) * step).toPrecision(12)));
  const labels = [`< ${edges[0]}`, ...edges.map((edge, index) => (index + 1 < edges.length ? `${edge}–${edges[index + 1]}` : `≥ ${edge}`))];
  return { edges, key: labels.map((label, index) => ({ label, colour: shade(0.1 + (0.85 * index) / edges.length) })) };
}

export function colourOf({ edges, key }, value) {
  let index = 0;
  while (index < edges.length && value >= edges[index]) index++;
  return key[index]?.colour ?? NO_VALUE;
}

export function keyItems(key) {
  return key.map(({ label, colour }) => make("li", {}, colour && make("span", { className: "swatch", style: `background: ${colour}` }), label));
}
