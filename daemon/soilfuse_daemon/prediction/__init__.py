"""Models, and the one place where facts become results."""
