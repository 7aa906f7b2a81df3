"""The two papers' own methods. They take one focusing power."""
