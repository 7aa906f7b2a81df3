"""A solution as a JSON record and a block of arrays, and back."""

import dataclasses
import hashlib
import importlib.metadata
import json
import math
import pkgutil
import platform
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import safetensors.numpy

from hybrid import __version__
from hybrid.errors import InputError
from hybrid.problem import Problem, Settings
from hybrid.problem.potential import Formula, MissingPotential, Potential, TorchFunction
from hybrid.solution import Attempt, Solution

type Record = dict[str, Any]

FORMAT = "hybrid-solution"
FORMAT_VERSION = 1

# Imported on first use, so that a shooting result loads without torch.
PROFILES = {
    "network": "hybrid.ritz.profile:NetworkProfile",
    "ansatz": "hybrid.papers.ritz_al.ansatz:AnsatzProfile",
    "fem": "hybrid.mesh.profile:MeshProfile",
    "shooting": "hybrid.shooting.profile:ShootingProfile",
}

_PACKAGES = ("numpy", "scipy", "torch", "safetensors", "fenics-dolfinx")
_NOT_FIGURES = ("problem", "settings", "profile", "history")


def encode(solution: Solution) -> tuple[Record, bytes]:
    kind = getattr(solution.profile, "kind", None)
    if solution.settings is None or kind not in PROFILES:
        raise InputError(
            "A candidate is a Python function, which cannot be saved. Save its network yourself."
        )
    arrays = {f"profile.{name}": array for name, array in solution.profile.to_arrays().items()}
    arrays["history"] = np.array(solution.history, dtype=float).reshape(-1, 2)
    profile, block = packed(kind, arrays)
    record = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **question(solution.problem, solution.settings),
        "figures": figures(solution),
        "profile": profile,
        "versions": package_versions(),
    }
    if not isinstance(solution.problem.potential, Formula):
        record["potential_samples"] = plain(_samples(solution))
    return record | {"checksum": checksum(record)}, block


def packed(kind: str, arrays: Mapping[str, np.ndarray]) -> tuple[Record, bytes]:
    """The manifest's entry for a block of arrays, and that block."""
    block = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
    sha256 = digest(block)
    return {"kind": kind, "file": f"profile-{sha256[:16]}.safetensors", "sha256": sha256}, block


def decode(record: Record, block: bytes, potential: TorchFunction | str | None) -> Solution:
    kind = record["profile"]["kind"]
    if kind == "surrogate":
        raise InputError("This folder holds a surrogate, not a solution. Use `hybrid surrogate predict`.")
    known: dict[str, Any] = {"problem": Problem, "settings": Settings, "figures": Solution}
    if kind not in PROFILES or any(
        record[part].keys() - known[part].__dataclass_fields__.keys() for part in known
    ):
        raise InputError(f"This result needs hybrid {record['versions']['hybrid']} or newer. Upgrade hybrid.")
    arrays = {name: array.copy() for name, array in safetensors.numpy.load(block).items()}
    history = tuple(map(tuple, arrays.pop("history").tolist()))
    profile = pkgutil.resolve_name(PROFILES[kind]).from_arrays(
        {name.removeprefix("profile."): array for name, array in arrays.items()}
    )
    keys = record["problem"]
    missing = MissingPotential(keys["dim"], _restored(record.get("potential_samples", [])))
    found = {"method": record["settings"]["method"]} | _restored(record["figures"])
    solution = Solution(
        problem=Problem(**keys | {"potential": keys["potential"] or missing}),
        settings=Settings(**record["settings"]),
        profile=profile,
        history=history,
        **found | {"attempts": tuple(Attempt(**each) for each in found.get("attempts", ()))},
    )
    if potential is None:
        return solution
    problem = solution.problem.replace(potential=potential)
    if not _matches(problem.potential, _samples(solution)):
        raise InputError("This potential is not the one that the solution was computed for. Pass that one.")
    return dataclasses.replace(solution, problem=problem)


def question(problem: Problem, settings: Settings) -> Record:
    return plain({"problem": problem.description(), "settings": dataclasses.asdict(settings)})


def answers(record: Record, problem: Problem, settings: Settings) -> bool:
    """Whether the record is a result of this problem and these settings."""
    if any(record[part] != keys for part, keys in question(problem, settings).items()):
        return False
    samples = record.get("potential_samples")
    return samples is None or _matches(problem.potential, np.array(samples, dtype=float))


def figures(solution: Solution) -> Record:
    own = {name: value for name, value in vars(solution).items() if name not in _NOT_FIGURES}
    return plain(own | {"attempts": [dataclasses.asdict(attempt) for attempt in solution.attempts]})


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def checksum(record: Record) -> str:
    """Covers the record's values, not its layout, and not the list of files that are added later."""
    covered = {key: value for key, value in record.items() if key not in ("checksum", "attachments")}
    return digest(json.dumps(covered, sort_keys=True, separators=(",", ":")).encode())


def package_versions() -> dict[str, str]:
    versions = {"hybrid": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions


def _samples(solution: Solution) -> np.ndarray:
    """Rows (x, V(x)) around the state, by which a callable potential is recognised."""
    potential = solution.problem.potential
    if isinstance(potential, MissingPotential):
        return np.array(potential.samples)
    spread = solution.width * np.geomspace(0.1, 5, 32)[:, None]
    points = solution.center + spread * np.random.default_rng(0).normal(size=(32, potential.dim))
    return np.column_stack([points, potential.unchecked(points)])


def _matches(potential: Potential, samples: np.ndarray) -> bool:
    if isinstance(potential, MissingPotential):
        return np.array_equal(potential.samples, samples, equal_nan=True)
    values, expected = potential.unchecked(samples[:, :-1]), samples[:, -1]
    return np.allclose(values, expected, rtol=1e-9, atol=1e-12 * np.median(np.abs(expected)), equal_nan=True)


def plain(value: Any, spelt: Callable[[float], Any] = repr) -> Any:
    """Standard JSON, in which an infinity or a NaN must be `spelt` as something else."""
    match value:
        case Mapping():
            return {key: plain(item, spelt) for key, item in value.items()}
        case np.ndarray() | np.generic():
            return plain(value.tolist(), spelt)
        case tuple() | list():
            return [plain(item, spelt) for item in value]
        case float() if not math.isfinite(value):
            return spelt(value)
    return value


def _restored(value: Any) -> Any:
    match value:
        case dict():
            return {key: _restored(item) for key, item in value.items()}
        case list():
            return tuple(map(_restored, value))
        case "inf" | "-inf" | "nan":
            return float(value)
    return value
