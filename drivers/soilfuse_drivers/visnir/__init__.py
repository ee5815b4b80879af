"""vis-NIR spectrometers, one a file."""
