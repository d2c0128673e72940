"""What each attempt wrote and published, from its tool calls and the inventory."""
