"""Classical solvers on NumPy and SciPy alone, as references for the neural one."""

from hybrid.classical.shooting import shoot

__all__ = ["shoot"]
