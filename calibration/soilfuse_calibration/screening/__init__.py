"""Finding copies of one soil, and gross errors from the lab."""
