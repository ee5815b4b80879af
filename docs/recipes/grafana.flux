// For InfluxDB 2, in a Geomap panel, which finds lat and lon by itself. Colour it by values_Clay.
from(bucket: "soil")
  |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
  |> filter(fn: (r) => r._measurement == "soilfuse" and r.kind == "soil")
  |> pivot(rowKey: ["_time"], columnKey: ["_field"], valueColumn: "_value")
  |> map(fn: (r) => ({r with revision: int(v: r.revision)}))
  |> group(columns: ["id"])
  |> top(n: 1, columns: ["revision"])
  // Only after the newest revision is found, so that a voided point goes.
  |> filter(fn: (r) => r.quality != "rejected" and exists r.lat)
  |> group()
