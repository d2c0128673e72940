"""From a run, an inventory and the user's choices to a plan. Nothing here reads or writes the world."""
