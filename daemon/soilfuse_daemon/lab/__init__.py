"""Lab values: taking a batch into the store, reading them back, and which bags are still awaited."""
