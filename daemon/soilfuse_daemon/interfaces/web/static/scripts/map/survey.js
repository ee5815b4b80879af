// A job's survey points with one attribute's values, and their zones, as far as they have been read.

import { lookup } from "../link.js";

const STEPS_A_DEGREE = 1e6;

export class Survey {
  numbers = [];
  lats = [];
  lons = [];
  values = []; // null where a point has none
  zones = new Map(); // by a point's number
  zoning = ""; // changes when the station has found the zones anew
  units = {}; // of every attribute that has a value somewhere
  counts = { unplaced: 0, degraded: 0, valueless: 0 };
  outermost = []; // the points that lie farthest south, north, west and east
  isOutOfDate = false; // a point has been revised, so they must all be read again
  #cursor = { after: 0, mark: null };
  #lastZoned = 0;

  constructor(job, attribute) {
    Object.assign(this, { job, attribute });
  }

  // Whether all that there is has been read. If not, the link has failed or it is out of date.
  async readPoints(isWanted) {
    while (isWanted()) {
      const page = await lookup("points", { job: this.job, attribute: this.attribute, ...this.#cursor });
      this.isOutOfDate = Boolean(page?.start_again);
      if (!page || page.start_again) return false;
      this.#add(page);
      if (!page.has_more) return true;
    }
    return false;
  }

  // Whether there are more to read.
  async readZones() {
    const page = await lookup("zones", { job: this.job, known: this.zoning, after: this.#lastZoned });
    if (!page) return false;
    if (page.edition !== this.zoning) this.zones.clear();
    page.number.forEach((number, index) => this.zones.set(number, page.zone[index]));
    [this.zoning, this.#lastZoned] = [page.edition, page.number.at(-1) ?? this.#lastZoned];
    return page.has_more;
  }

  #add(page) {
    let [number, latSteps, lonSteps] = [0, 0, 0]; // each is given as the step from the one before
    page.value.forEach((value, index) => {
      [number, latSteps, lonSteps] = [number + page.number[index], latSteps + page.lat[index], lonSteps + page.lon[index]];
      const place = { lat: latSteps / STEPS_A_DEGREE, lon: lonSteps / STEPS_A_DEGREE };
      this.numbers.push(number);
      this.lats.push(place.lat);
      this.lons.push(place.lon);
      this.values.push(value);
      if (value === null) this.counts.valueless++;
      const [south = place, north = place, west = place, east = place] = this.outermost;
      this.outermost = [place.lat < south.lat ? place : south, place.lat > north.lat ? place : north, place.lon < west.lon ? place : west, place.lon > east.lon ? place : east];
    });
    this.counts.unplaced += page.unplaced;
    this.counts.degraded += page.degraded;
    Object.assign(this.units, page.units);
    this.#cursor = { after: page.after, mark: page.mark };
  }
}
