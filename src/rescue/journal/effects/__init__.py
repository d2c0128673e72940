"""What the transcripts say that each attempt wrote and published. It alone knows the shell's grammar."""
