// Prints what dev4Agriculture's reader finds in a zip of task data. Its arguments: its module's folder, and the zip.
const [folder, path] = process.argv.slice(2);
const { ISOXMLManager } = require(folder);

const manager = new ISOXMLManager();
manager.parseISOXMLFile(require("fs").readFileSync(path), "application/zip").then(() => {
  const root = manager.rootElement.attributes;
  const task = root.Task[0].attributes;
  const grid = task.Grid[0];
  const zones = Object.fromEntries(
    task.TreatmentZone.map(({ attributes }) => [
      attributes.TreatmentZoneCode,
      attributes.ProcessDataVariable[0].attributes.ProcessDataValue,
    ]),
  );
  const bytes = Uint8Array.from(grid.binaryData);
  const { GridMinimumNorthPosition, GridMinimumEastPosition, GridCellNorthSize, GridCellEastSize } = grid.attributes;
  console.log(
    JSON.stringify({
      warnings: manager.getWarnings(),
      corner: [GridMinimumNorthPosition, GridMinimumEastPosition],
      steps: [GridCellNorthSize, GridCellEastSize],
      columns: grid.attributes.GridMaximumColumn,
      values: grid.attributes.GridType === "1" ? [...bytes].map((code) => zones[code]) : [...new Int32Array(bytes.buffer)],
      lost: zones[task.PositionLostTreatmentZoneCode],
      outside: zones[task.OutOfFieldTreatmentZoneCode],
      boundary: root.Partfield[0].toGeoJSON(),
      names: [root.Customer?.[0].attributes.CustomerLastName, root.Partfield[0].attributes.PartfieldDesignator],
    }),
  );
});
