"""Reasons to distrust a result or to look at an attempt. They are hints, and never change what a plan does."""
