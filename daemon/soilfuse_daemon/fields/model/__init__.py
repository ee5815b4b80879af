"""The field model: everything known about one field, weighed into an estimate anywhere on it. It reads no store."""
