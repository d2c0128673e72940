"""Which call is this? Filling a gap or editing the script can change a call's number, label and prompt."""
