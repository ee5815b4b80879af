"""Maps and files: results as tables and features, and an attribute interpolated over a field."""
