"""How far a rescue has come since its plan was written."""
