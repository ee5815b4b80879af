"""Holding samples out, and scoring a calibration on them."""
