// The library that hearth-run has the loader bring in.
