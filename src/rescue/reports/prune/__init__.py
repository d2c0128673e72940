"""What rescues have left behind, and the commands that delete what is no longer needed. Nothing here deletes."""
