"""Families of solutions: the curves γ(m) and λ(m). The package's name leaves `hybrid.branch` to the function."""

from hybrid.branches.result import Branch, Point
from hybrid.branches.tracing import branch

__all__ = ["Branch", "Point", "branch"]
