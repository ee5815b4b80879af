"""PLS, principal components, splits and scores, on plain arrays."""
