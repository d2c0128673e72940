"""Plans, reports and findings on a terminal."""
