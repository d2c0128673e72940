"""From a run, an inventory and the user's choices to a plan. Nothing here changes anything."""
