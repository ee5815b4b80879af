"""A field: its survey and bags, the maps that are made of them, and where to take more bags."""
