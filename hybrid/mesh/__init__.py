"""Meshes, spaces and linear algebra on DOLFINx, for the finite-element solver and for the bridge."""
