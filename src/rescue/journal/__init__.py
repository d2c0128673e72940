"""Our own model of a run: its calls, attempts and effects, and the chain of its rescues."""
