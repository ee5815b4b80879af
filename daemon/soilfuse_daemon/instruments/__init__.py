"""The live instruments: their links, the X-rays, the white and the track."""
