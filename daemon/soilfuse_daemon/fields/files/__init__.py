"""The GIS files that come in and go out. Inside soilfuse, every position is in WGS 84."""

GIS_ENDINGS = (".shp", ".zip", ".kml", ".kmz", ".gpkg", ".geojson", ".json", ".xml")
