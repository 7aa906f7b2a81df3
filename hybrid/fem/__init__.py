"""Finite elements with DOLFINx: meshes, form compilation and linear algebra."""
