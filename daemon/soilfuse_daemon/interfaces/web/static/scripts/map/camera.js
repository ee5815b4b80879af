// Which ground a canvas shows, north up. Pixels are CSS pixels, from its top left.

import { Plane } from "./plane.js";

const [LEAST_SCALE, MOST_SCALE] = [0.0005, 40]; // pixels a metre
const SMALLEST_FIELD_M = 60;

export class Camera {
  plane = null; // it lies at the first place that is shown
  east = 0; // of the middle, in metres
  north = 0;
  scale = 2;
  width = 1;
  height = 1;

  copy() {
    return Object.assign(new Camera(), this);
  }

  x(lon) {
    return this.width / 2 + (this.plane.east(lon) - this.east) * this.scale;
  }

  y(lat) {
    return this.height / 2 - (this.plane.north(lat) - this.north) * this.scale;
  }

  centreOn({ lat, lon }) {
    this.plane ??= new Plane(lat, lon);
    [this.east, this.north] = [this.plane.east(lon), this.plane.north(lat)];
  }

  // The pixels that are `free` around the places are [top, right, bottom, left].
  fit(places, [top, right, bottom, left]) {
    this.plane ??= new Plane(places[0].lat, places[0].lon);
    const [west, east] = extent(places.map(({ lon }) => this.plane.east(lon)));
    const [south, north] = extent(places.map(({ lat }) => this.plane.north(lat)));
    const across = (this.width - left - right) / Math.max(east - west, SMALLEST_FIELD_M);
    const up = (this.height - top - bottom) / Math.max(north - south, SMALLEST_FIELD_M);
    this.scale = Math.max(Math.min(across, up), LEAST_SCALE);
    this.east = (west + east) / 2 + (right - left) / 2 / this.scale;
    this.north = (south + north) / 2 + (top - bottom) / 2 / this.scale;
  }

  pan(x, y) {
    this.east -= x / this.scale;
    this.north += y / this.scale;
  }

  // The ground at x and y stays where it is.
  zoom(factor, x = this.width / 2, y = this.height / 2) {
    this.pan(this.width / 2 - x, this.height / 2 - y);
    this.scale = Math.min(Math.max(this.scale * factor, LEAST_SCALE), MOST_SCALE);
    this.pan(x - this.width / 2, y - this.height / 2);
  }
}

const extent = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

// Sizes a canvas to a camera, and gives its context in CSS pixels. More than two device pixels to one only cost time.
export function contextOf(canvas, { width, height }) {
  const density = Math.min(devicePixelRatio, 2);
  const size = [Math.round(width * density), Math.round(height * density)];
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const context = canvas.getContext("2d");
  context.setTransform(density, 0, 0, density, 0, 0);
  return context;
}
