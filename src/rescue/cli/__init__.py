"""One thin module for each command. Each imports what is slow only when it runs, so that --help stays quick."""
