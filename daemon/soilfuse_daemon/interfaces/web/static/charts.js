// The map and the spectra. plotly.js is large, so it loads after the controls are already working.

const settings = { responsive: true, displayModeBar: false };
const font = { size: 14, color: "#000" };
const AXES = { visnir: ["nm", "Reflectance", "linear"], xrf: ["keV", "Counts a second", "log"] };

// plotly.js reads a few HTML tags in its texts.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

export function drawSpectrum([sensor, [x, y]]) {
  const element = document.getElementById(sensor);
  const [across, up, type] = AXES[sensor];
  element.hidden = false;
  const layout = {
    font, margin: { l: 55, r: 8, t: 8, b: 40 }, dragmode: false,
    xaxis: { title: { text: across } }, yaxis: { title: { text: up }, type, ...(type === "log" && { dtick: 1 }) },
  };
  window.Plotly.react(element, [{ x, y, mode: "lines", line: { color: "#003f88", width: 1.5 } }], layout, settings);
}

// Each point is [lon, lat, value or null, is a station sample, id].
export function drawMap(points, unit) {
  const [lon0, lat0] = points[0] ?? [0, 0];
  const trace = (own, marker) => ({
    x: own.map((point) => (point[0] - lon0) * 111320 * Math.cos((lat0 * Math.PI) / 180)),
    y: own.map((point) => (point[1] - lat0) * 111320),
    text: own.map((point) => plain(`${point[4]}: ${point[2]?.toPrecision(3) ?? "no value"}`)),
    hoverinfo: "text", mode: "markers", marker,
  });
  const valued = points.filter((point) => point[2] !== null);
  const traces = [
    trace(points.filter((point) => point[2] === null), { symbol: "x-thin-open", size: 5, color: "#666" }),
    trace(valued, {
      color: valued.map((point) => point[2]), colorscale: "Viridis", showscale: valued.length > 0,
      colorbar: { title: { text: plain(unit) }, thickness: 14 },
      size: valued.map((point) => (point[3] ? 16 : 10)),
      symbol: valued.map((point) => (point[3] ? "triangle-up" : "circle")),
      line: { color: "#000", width: valued.map((point) => (point[3] ? 2 : 0)) },
    }),
    trace(points.slice(-1), { symbol: "circle-open", size: 20, color: "#b00000", line: { width: 3 } }),
  ];
  const layout = {
    font, showlegend: false, margin: { l: 45, r: 8, t: 8, b: 40 }, dragmode: false,
    xaxis: { title: { text: "Metres east" }, zeroline: false }, yaxis: { scaleanchor: "x", zeroline: false },
  };
  return window.Plotly.react("map", traces, layout, settings);
}
