"""What V looks like: its wells and barriers, its symmetry, its rough places and its limit."""
