// Metres east and north of a place, on the WGS 84 ellipsoid.

const [EQUATOR_M, ECCENTRICITY_SQUARED] = [6378137, 0.00669437999];
const RADIAN = Math.PI / 180;

export class Plane {
  constructor(lat, lon) {
    const squash = 1 - ECCENTRICITY_SQUARED * Math.sin(lat * RADIAN) ** 2;
    const across = (EQUATOR_M * RADIAN) / Math.sqrt(squash);
    Object.assign(this, { lat, lon, eastM: across * Math.cos(lat * RADIAN), northM: (across * (1 - ECCENTRICITY_SQUARED)) / squash });
  }

  east(lon) {
    return (((lon - this.lon + 540) % 360) - 180) * this.eastM;
  }

  north(lat) {
    return (lat - this.lat) * this.northM;
  }
}

// The distance in metres, and the bearing in degrees clockwise from north.
export function wayTo(from, to) {
  const plane = new Plane(from.lat, from.lon);
  const [east, north] = [plane.east(to.lon), plane.north(to.lat)];
  return { metres: Math.hypot(east, north), bearing: (Math.atan2(east, north) / RADIAN + 360) % 360 };
}
