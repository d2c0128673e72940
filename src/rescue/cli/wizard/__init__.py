"""The questions that `rescue plan` asks in a terminal."""
