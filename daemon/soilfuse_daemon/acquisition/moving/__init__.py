"""Surveying on the move."""
