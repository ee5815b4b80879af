"""Intervals, the domain check, and the noise that a scan brings to both."""
