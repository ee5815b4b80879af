// A finished map or plan, with its key. It takes no gesture, so it never traps the scroll.

import { make } from "../dom.js";
import { sheet } from "../job.js";
import { onTheme } from "../theme.js";
import { figure } from "../words.js";
import { Camera, contextOf } from "./camera.js";
import { keyItems, NO_VALUE, shade } from "./classes.js";
import { boundaryPath, drawBoundary, drawMarks, drawScale } from "./marks.js";
import { Plane } from "./plane.js";

const FREE_PX = [16, 16, 40, 16];
const drawings = new WeakMap(); // by canvas

const sizes = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    if (target.isConnected) requestAnimationFrame(drawings.get(target));
    else sizes.unobserve(target);
  }
});
onTheme(() => document.querySelectorAll(".picture canvas").forEach((canvas) => drawings.get(canvas)()));

// `rows` has a letter for each pixel, from the north. `corner` is to the south-west, and `pixel` is in degrees.
export function picture({ corner: [south, west], pixel, rows, key }, title) {
  const [north, east] = [south + rows.length * pixel[0], west + rows[0].length * pixel[1]];
  const colours = Object.fromEntries(Object.entries(key).map(([letter, each]) => [letter, each.shade === null ? NO_VALUE : shade(each.shade)]));
  const { boundary } = sheet;
  const bags = sheet.rows.filter((row) => row.lab === "received" && row.lat !== null).map((row) => ({ ...row, symbol: "bag" }));
  const places = [{ lat: south, lon: west }, { lat: north, lon: east }, ...boundary.flat().map(([lon, lat]) => ({ lat, lon }))];
  const plane = new Plane(south, west);
  const shape = Math.min(Math.max(plane.east(east) / plane.north(north), 0.9), 1.8);
  const canvas = make("canvas", { role: "img", "aria-label": `Map of ${title}`, style: `aspect-ratio: ${shape}` });

  drawings.set(canvas, () => {
    const camera = Object.assign(new Camera(), { width: canvas.clientWidth, height: canvas.clientHeight });
    if (!camera.width) return;
    camera.fit(places, FREE_PX);
    const context = contextOf(canvas, camera);
    context.clearRect(0, 0, camera.width, camera.height);
    context.imageSmoothingEnabled = false;
    context.save();
    if (boundary.length) context.clip(boundaryPath(camera, boundary), "evenodd");
    context.drawImage(raster(rows, colours), camera.x(west), camera.y(north), camera.x(east) - camera.x(west), camera.y(south) - camera.y(north));
    context.restore();
    drawBoundary(context, camera, boundary);
    drawMarks(context, camera, bags);
    drawScale(context, camera);
  });
  sizes.observe(canvas);
  const items = Object.entries(key).map(([letter, { label, hectares }]) => ({ label: `${label} (${figure(hectares)} ha)`, colour: colours[letter] }));
  return make("figure", { className: "picture" }, canvas, make("ul", { className: "key", "aria-label": title }, keyItems(items)));
}

function raster(rows, colours) {
  const canvas = make("canvas", { width: rows[0].length, height: rows.length });
  const context = canvas.getContext("2d");
  rows.forEach((row, y) => {
    for (const run of row.matchAll(/(\S)\1*/g)) {
      context.fillStyle = colours[run[1]];
      context.fillRect(run.index, y, run[0].length, 1);
    }
  });
  return canvas;
}
