"""Write what a plan hands on: the narrowed script, the notes in it, the facts and the handoffs."""
