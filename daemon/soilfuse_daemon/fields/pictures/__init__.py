"""Maps on paper and on the screen."""
