"""Rules, the plans that they make of a field's maps, and the files and report that hand a plan over."""
