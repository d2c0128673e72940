"""Where runs stand: which need rescue, how one went, and how far its rescue has come."""
