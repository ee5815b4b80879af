"""The regression methods, and the recipes that name them."""
