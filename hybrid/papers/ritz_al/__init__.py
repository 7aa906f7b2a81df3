"""The published methods' networks and optimisers, and Algorithm 1."""
