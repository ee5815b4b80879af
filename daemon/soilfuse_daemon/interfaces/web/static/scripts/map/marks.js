// What is drawn over a map's colours: the boundary, stops, bags and waypoints, the vehicle, and the scale.

import { themeColour } from "../theme.js";
import { distance } from "../words.js";
import { roundStep } from "./classes.js";

const FONT = "700 14px system-ui, sans-serif";
const MOST_LABELS = 80;
const MOST_SYMBOLS = 400; // more samples than this on the screen are plain dots
const LONGEST_LABEL = 16;
// Corners in pixels, around the place.
const SYMBOLS = {
  sample: [[0, -11], [10, 7], [-10, 7]],
  bag: [[-7, -7], [7, -7], [7, 7], [-7, 7]],
  waypoint: [[0, -11], [11, 0], [0, 11], [-11, 0]],
  vehicle: [[0, -18], [12, 14], [0, 7], [-12, 14]],
};

export function boundaryPath(camera, rings) {
  const path = new Path2D();
  for (const ring of rings) ring.forEach(([lon, lat], index) => path[index ? "lineTo" : "moveTo"](camera.x(lon), camera.y(lat)));
  return path;
}

export function drawBoundary(context, camera, rings) {
  Object.assign(context, { strokeStyle: themeColour("ink"), lineWidth: 2, lineJoin: "round" });
  context.stroke(boundaryPath(camera, rings));
}

// Each mark is { id, lat, lon, symbol }, and may have a `colour`. The first ones get the labels, where those would overlap.
export function drawMarks(context, camera, marks) {
  const seen = marks.map((mark) => ({ mark, x: camera.x(mark.lon), y: camera.y(mark.lat) })).filter(({ x, y }) => x > 0 && y > 0 && x < camera.width && y < camera.height);
  for (const { mark, x, y } of seen.slice().reverse()) {
    context.fillStyle = mark.colour ?? themeColour(mark.symbol === "bag" ? "ink" : "paper");
    if (seen.length > MOST_SYMBOLS && mark.symbol === "sample") {
      context.fillRect(x - 3, y - 3, 6, 6);
      continue;
    }
    outline(context, SYMBOLS[mark.symbol], x, y);
    stroke(context, "paper", 6);
    context.fill();
    stroke(context, "ink", 2);
  }
  const boxes = [];
  context.font = FONT;
  for (const { mark, x, y } of seen.slice(0, MOST_LABELS)) {
    const text = mark.id.length > LONGEST_LABEL ? `…${mark.id.slice(1 - LONGEST_LABEL)}` : mark.id;
    const width = context.measureText(text).width;
    const left = x + 13 + width > camera.width ? x - 13 - width : x + 13;
    if (boxes.some((box) => Math.abs(box.y - y) < 15 && left < box.right && left + width > box.left)) continue;
    boxes.push({ y, left, right: left + width });
    write(context, text, left, y + 5);
  }
}

// With no course yet it is a dot. A dashed line leads to any `goal`.
export function drawVehicle(context, camera, { lat, lon, course_deg }, goal) {
  const [x, y] = [camera.x(lon), camera.y(lat)];
  if (goal) {
    outline(context, [[x, y], [camera.x(goal.lon), camera.y(goal.lat)]], 0, 0, false);
    context.setLineDash([8, 6]);
    stroke(context, "vehicle", 3);
    context.setLineDash([]);
  }
  if (course_deg === null) {
    context.beginPath();
    context.arc(x, y, 9, 0, 2 * Math.PI);
  } else {
    const [sin, cos] = [Math.sin((course_deg * Math.PI) / 180), Math.cos((course_deg * Math.PI) / 180)];
    outline(context, SYMBOLS.vehicle.map(([right, down]) => [right * cos - down * sin, right * sin + down * cos]), x, y);
  }
  stroke(context, "paper", 5);
  context.fillStyle = themeColour("vehicle");
  context.fill();
}

export function drawScale(context, camera) {
  const metres = roundStep(45 / camera.scale);
  const length = metres * camera.scale;
  outline(context, [[0, -6], [0, 0], [length, 0], [length, -6]], 10, camera.height - 9, false);
  stroke(context, "paper", 6);
  stroke(context, "ink", 2);
  write(context, `${distance(metres)} · N ↑`, 14, camera.height - 19);
}

function outline(context, corners, x, y, isClosed = true) {
  context.beginPath();
  for (const [right, down] of corners) context.lineTo(x + right, y + down);
  if (isClosed) context.closePath();
}

function stroke(context, colour, lineWidth) {
  Object.assign(context, { strokeStyle: themeColour(colour), lineWidth, lineJoin: "round" });
  context.stroke();
}

function write(context, text, x, y) {
  Object.assign(context, { font: FONT, strokeStyle: themeColour("paper"), fillStyle: themeColour("ink"), lineWidth: 4, lineJoin: "round" });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}
