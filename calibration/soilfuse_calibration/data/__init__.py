"""Tables, libraries, and their join with lab values."""
