"""Measuring a sample, a blank or a check soil at the station."""
