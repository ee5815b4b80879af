"""All that a station needs: from scans to a row of spectra, and from model.onnx to predictions. No scipy."""
