// A survey's points, painted once onto a sheet that is larger than the screen. Panning then only moves the sheet.

import { themeColour } from "../theme.js";
import { contextOf } from "./camera.js";

const SHEET = 2; // times the screen, each way
const POINT_M = 5;
const [SMALLEST_PX, LARGEST_PX] = [3, 16];
const LONGEST_STEP_M = 40; // a wider gap between two points is not the probe's track

export class Ground {
  #sheet = document.createElement("canvas");
  #camera = null; // the sheet's
  #painted = 0; // how many of the points are on it

  // Whether the sheet is at the camera's scale, and reaches well past its edges.
  suits(camera) {
    const own = this.#camera;
    if (!own || own.scale !== camera.scale || own.width !== SHEET * camera.width || own.height !== SHEET * camera.height) return false;
    return Math.abs(own.east - camera.east) * own.scale < camera.width / 4 && Math.abs(own.north - camera.north) * own.scale < camera.height / 4;
  }

  // `colourAt` takes a point's index.
  repaint(camera, survey, colourAt) {
    this.#camera = Object.assign(camera.copy(), { width: SHEET * camera.width, height: SHEET * camera.height });
    contextOf(this.#sheet, this.#camera).clearRect(0, 0, this.#camera.width, this.#camera.height);
    this.#painted = 0;
    this.paintUpTo(survey.lats.length, survey, colourAt);
  }

  // Adds those that are not on it yet. The last `again` are painted anew, since their zones may have come.
  paintUpTo(count, survey, colourAt, again = 0) {
    const [camera, context] = [this.#camera, contextOf(this.#sheet, this.#camera)];
    const size = Math.min(Math.max(POINT_M * camera.scale, SMALLEST_PX), LARGEST_PX);
    const spots = this.#spots(survey, Math.max(this.#painted - again, 0), count, size);
    if (size > SMALLEST_PX) this.#paintTrack(context, spots);
    let colour = null;
    for (const { x, y, index } of spots) {
      const own = colourAt(index);
      if (own !== colour) context.fillStyle = colour = own;
      context.fillRect(x - size / 2, y - size / 2, size, size);
    }
    this.#painted = count;
  }

  showOn(context, camera) {
    const own = this.#camera;
    const [width, height] = [(own.width * camera.scale) / own.scale, (own.height * camera.scale) / own.scale];
    const x = camera.width / 2 + (own.east - camera.east) * camera.scale - width / 2;
    const y = camera.height / 2 - (own.north - camera.north) * camera.scale - height / 2;
    context.imageSmoothingEnabled = false;
    context.drawImage(this.#sheet, x, y, width, height);
  }

  // The points that are on the sheet, without those that the one before would all but hide.
  #spots({ lats, lons }, first, count, size) {
    const [camera, spots] = [this.#camera, []];
    for (let index = first; index < count; index++) {
      const [x, y, last] = [camera.x(lons[index]), camera.y(lats[index]), spots.at(-1)];
      if (x < -size || y < -size || x > camera.width + size || y > camera.height + size) continue;
      if (!last || Math.max(Math.abs(x - last.x), Math.abs(y - last.y)) > 0.6 * size) spots.push({ x, y, index });
    }
    return spots;
  }

  #paintTrack(context, spots) {
    context.beginPath();
    spots.forEach(({ x, y }, place) => {
      const last = spots[place - 1];
      if (last && Math.hypot(x - last.x, y - last.y) < LONGEST_STEP_M * this.#camera.scale) context.lineTo(x, y);
      else context.moveTo(x, y);
    });
    Object.assign(context, { strokeStyle: themeColour("faint"), lineWidth: 1 });
    context.stroke();
  }
}
