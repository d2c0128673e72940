"""A plan's folder: the names in it, reading it, and swapping it in whole."""
