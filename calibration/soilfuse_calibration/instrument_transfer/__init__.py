"""Moving a finished model to another instrument, by a few standards that were scanned on both."""
