"""Everything that a chain produced, for a person to take away. It needs no repository and no plan."""
