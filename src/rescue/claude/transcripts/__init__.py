"""One agent's transcript: reading it, quoting from it, and copying it so that the agent can go on."""
