"""What to change in the set-up, so that the next run does not fail the same way. It only proposes."""
