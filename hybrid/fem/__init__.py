"""Finite elements with DOLFINx: an independent solver, and the spectrum of any solution."""
