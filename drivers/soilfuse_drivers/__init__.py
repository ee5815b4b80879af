"""Instruments and their files, turned into scans. Nothing here knows about soil attributes."""
