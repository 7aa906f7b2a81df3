"""Formulas: from the text that a user types to a tree, and its values."""
