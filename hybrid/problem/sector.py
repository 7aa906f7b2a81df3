"""The symmetry class in which a state is sought or judged."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sector:
    """All functions on R^dim, or those that depend only on the distance from `center`."""

    dim: int
    center: tuple[float, ...] | None = None

    @property
    def radial(self) -> bool:
        return self.center is not None

    @property
    def axes(self) -> int:
        """The number of independent variables."""
        return 1 if self.radial else self.dim

    @property
    def translates(self) -> bool:
        """Whether the class is closed under translations."""
        return not self.radial

    def __str__(self) -> str:
        return "radial" if self.radial else f"{self.dim}D"
