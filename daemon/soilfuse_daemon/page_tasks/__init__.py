"""The work that the page asks for and the station must not load: boundaries, lab tables, maps, plans and files."""
