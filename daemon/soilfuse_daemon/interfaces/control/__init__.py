"""The terminal's link to a running station."""
