"""Reading users' files, and writing files whole."""
