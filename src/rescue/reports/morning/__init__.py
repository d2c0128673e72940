"""What bare `rescue` tells: all that has happened since the person last looked."""
