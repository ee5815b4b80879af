"""Reports on a calibration, and on a finished model's scores."""
