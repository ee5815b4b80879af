// Spectra as small charts, one for each sensor. They take no gesture, so they never trap the scroll.

import { fill, make } from "./dom.js";
import { roundStep } from "./map/classes.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [360, 150, 40, 16, 8, 20];
const SENSORS = {
  visnir: { caption: "vis-NIR: reflectance, by nm", isLog: false },
  xrf: { caption: "XRF: counts a second, by keV", isLog: true },
};

// Each line is { sensor, x, y }, and may have the `label` of its beam.
export function spectraCharts(lines) {
  return Object.entries(SENSORS).flatMap(([sensor, axes]) => {
    const own = lines.filter((line) => line.sensor === sensor);
    return own.length ? [chart(own, axes)] : [];
  });
}

function chart(lines, { caption, isLog }) {
  const labels = [...new Set(lines.map((line) => line.label).filter(Boolean))];
  const [left, right] = [Math.min(...lines.map(({ x }) => x[0])), Math.max(...lines.map(({ x }) => x.at(-1)))];
  const highest = Math.max(0.01, ...lines.map(({ y }) => Math.max(...y)));
  const top = isLog ? Math.ceil(Math.log10(highest)) : highest * 1.05;
  const bottom = isLog ? top - 4 : 0;
  const across = (x) => LEFT + ((x - left) / (right - left)) * (WIDTH - LEFT - RIGHT);
  const up = (level) => TOP + ((top - Math.max(level, bottom)) / (top - bottom)) * (HEIGHT - TOP - BOTTOM);
  const level = (y) => (isLog ? Math.log10(Math.max(y, 1e-9)) : y);

  const title = labels.length > 1 ? `${caption}. ${labels[0]} is blue, and ${labels.slice(1).join(" and ")} brown.` : caption;
  const picture = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title }, [
    ...ticks(bottom, top, isLog ? 1 : roundStep(top / 4)).flatMap((tick) => [
      shape("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: up(tick), y2: up(tick) }),
      shape("text", { x: LEFT - 4, y: up(tick) + 4, "text-anchor": "end" }, plain(isLog ? 10 ** tick : tick)),
    ]),
    ...ticks(left, right, roundStep((right - left) / 6)).map((tick) => shape("text", { x: across(tick), y: HEIGHT - 4, "text-anchor": "middle" }, plain(tick))),
    ...lines.map(({ x, y, label }) => {
      const points = x.map((_, index) => `${across(x[index]).toFixed(1)},${up(level(y[index])).toFixed(1)}`).join(" ");
      return shape("polyline", { points, class: labels.indexOf(label) > 0 ? "other" : "" });
    }),
  ]);
  return make("figure", { className: "spectrum card" }, make("figcaption", {}, title), picture);
}

const plain = (number) => String(Number(number.toPrecision(6)));

function ticks(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

function shape(name, attributes, children = []) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return fill(element, children);
}
