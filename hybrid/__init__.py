"""Normalized standing waves of nonlinear Schrödinger equations."""
