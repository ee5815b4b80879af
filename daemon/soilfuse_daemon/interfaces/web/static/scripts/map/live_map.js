// The map that pans and zooms. It shows a scene, which the Field view keeps up to date.

import { onTheme, themeColour } from "../theme.js";
import { Camera, contextOf } from "./camera.js";
import { watchGestures } from "./gestures.js";
import { Ground } from "./ground.js";
import { drawBoundary, drawMarks, drawScale, drawVehicle } from "./marks.js";
import { wayTo } from "./plane.js";

const SETTLE_MS = 150;
const FREE_PX = [64, 64, 40, 20]; // for the controls that lie over it
const REACH_PX = 26;
const NEAR_THE_FIELD_M = 1000;
const FOLLOWING_SCALE = 3; // pixels a metre, at least
const LATE_ZONES = 20;

export class LiveMap {
  // `palette` changes whenever `colourAt` would give points that are painted already another colour.
  scene = { survey: null, colourAt: null, palette: "", boundary: [], marks: [], vehicle: null, goal: null };
  mode = "whole"; // or "following", or "free" once the user has moved it
  #camera = new Camera();
  #ground = new Ground();
  #painted = null;
  #isDrawDue = false;
  #settling = null;

  // `onTap` gets the mark or the point under the finger, or null.
  constructor(canvas, { onMode, onTap }) {
    Object.assign(this, { canvas, onMode });
    watchGestures(canvas, {
      pan: (x, y) => this.#move("free", () => this.#camera.pan(x, y)),
      zoom: (...zoom) => this.zoom(...zoom),
      tap: (x, y) => onTap(this.#nearest(x, y)),
    });
    new ResizeObserver(([{ contentRect: { width, height } }]) => {
      if (!width || !height) return;
      Object.assign(this.#camera, { width, height });
      this.#draw();
    }).observe(canvas);
    onTheme(() => {
      this.#painted = null;
      this.redraw();
    });
  }

  // For another job, which may lie anywhere.
  startOver() {
    this.#camera.plane = this.#painted = null;
    this.setMode("whole");
  }

  setMode(mode) {
    if (mode === "following") this.#camera.scale = Math.max(this.#camera.scale, FOLLOWING_SCALE);
    this.onMode((this.mode = mode));
    this.redraw();
  }

  zoom(factor, x, y) {
    this.#move(this.mode === "following" ? this.mode : "free", () => this.#camera.zoom(factor, x, y));
  }

  redraw() {
    if (this.#isDrawDue) return;
    this.#isDrawDue = true;
    requestAnimationFrame(() => {
      this.#isDrawDue = false;
      this.#draw();
    });
  }

  #move(mode, change) {
    change();
    if (mode !== this.mode) this.onMode((this.mode = mode));
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => {
      this.#settling = null;
      this.redraw();
    }, SETTLE_MS);
    this.redraw();
  }

  #draw() {
    const { survey, boundary, marks, vehicle, goal } = this.scene;
    const [camera, context] = [this.#camera, contextOf(this.canvas, this.#camera)];
    context.fillStyle = themeColour("ground");
    context.fillRect(0, 0, camera.width, camera.height);
    this.#aim();
    if (!camera.plane) return;
    if (survey) this.#showGround(context);
    drawBoundary(context, camera, boundary);
    drawMarks(context, camera, marks);
    if (vehicle) drawVehicle(context, camera, vehicle, goal);
    drawScale(context, camera);
  }

  #aim() {
    const { survey, boundary, marks, vehicle } = this.scene;
    if (this.mode === "following" && vehicle) return this.#camera.centreOn(vehicle);
    if (this.mode !== "whole" && this.#camera.plane) return;
    const places = [...boundary.flat().map(([lon, lat]) => ({ lat, lon })), ...(survey?.outermost ?? []), ...marks];
    if (vehicle && (!places.length || wayTo(vehicle, places[0]).metres < NEAR_THE_FIELD_M)) places.push(vehicle);
    if (places.length) this.#camera.fit(places, FREE_PX);
  }

  // Painting every point takes too long for one frame of a gesture, so it waits until the map rests.
  #showGround(context) {
    const { survey, colourAt, palette } = this.scene;
    const [last, now] = [this.#painted, { survey, palette, count: survey.lats.length, zoned: survey.zones.size }];
    const isSame = last?.survey === survey && last.palette === palette && now.zoned - last.zoned <= LATE_ZONES;
    if (!last || (!this.#settling && !(isSame && this.#ground.suits(this.#camera)))) {
      this.#ground.repaint(this.#camera, survey, colourAt);
      this.#painted = now;
    } else if (isSame && (now.count > last.count || now.zoned > last.zoned)) {
      this.#ground.paintUpTo(now.count, survey, colourAt, LATE_ZONES);
      this.#painted = now;
    }
    this.#ground.showOn(context, this.#camera);
  }

  #nearest(x, y) {
    const { survey, marks } = this.scene;
    if (!this.#camera.plane) return null;
    const gapPx = (lat, lon) => Math.hypot(this.#camera.x(lon) - x, this.#camera.y(lat) - y);
    const mark = indexOfLeast(marks.map(({ lat, lon }) => gapPx(lat, lon)));
    if (mark >= 0) return marks[mark];
    const point = indexOfLeast(survey?.lats.map((lat, index) => gapPx(lat, survey.lons[index])) ?? []);
    return point >= 0 ? { number: survey.numbers[point], value: survey.values[point] } : null;
  }
}

// Or −1 if none is within a finger's reach.
const indexOfLeast = (gapsPx) => gapsPx.indexOf(gapsPx.reduce((least, gap) => Math.min(least, gap), REACH_PX));
