"""Whether finite elements can run here. Nothing in this module loads DOLFINx."""

import importlib.util
import os

from hybrid.errors import InputError
from hybrid.process.launcher import require_fitting_launcher


def require_finite_elements(mesh: str | None = None) -> None:
    """Refuse now what would stop the finite elements later, without loading DOLFINx."""
    require_libraries()
    require_fitting_launcher()
    if mesh is not None and not os.path.isfile(mesh):  # noqa: PTH113 (Path's own raises in a closed folder)
        raise InputError(
            f"The mesh {mesh} is not a file that can be read. Give the path of a gmsh .msh file.", "file"
        )


def require_libraries() -> None:
    needed = {"dolfinx": "fenics-dolfinx", "slepc4py": "slepc4py", "gmsh": "python-gmsh"}
    missing = [package for module, package in needed.items() if importlib.util.find_spec(module) is None]
    if missing:
        raise InputError(
            "Finite elements and verification need DOLFINx, SLEPc and gmsh. Use the environment of environment.yml, "
            f"or install what is missing: conda install -c conda-forge {' '.join(missing)}",
            "missing-package",
        )
