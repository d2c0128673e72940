"""Small tools that know nothing of runs, and all that differs between operating systems."""
