"""Where a run stands, decided once for every command, and the views of one run or of many."""
