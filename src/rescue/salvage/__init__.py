"""Find what agents left, copy it, and verify a copy."""
