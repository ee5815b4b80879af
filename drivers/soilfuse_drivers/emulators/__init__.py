"""Emulators that speak the instruments' real bytes, on loopback. Only the demo and tests import them."""
