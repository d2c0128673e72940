"""Read the files of a run into our own model of it."""
