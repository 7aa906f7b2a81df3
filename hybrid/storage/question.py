"""The problem and settings that a saved result answers, and whether they are the ones that are asked now."""

import dataclasses

import numpy as np

from hybrid.arrays import Array
from hybrid.problem import Problem, Settings
from hybrid.problem.formula.expression import SavedText
from hybrid.problem.potential import MissingPotential, Potential
from hybrid.storage.record import Record, plain, restored

_SAMPLES = 32
# A callable may round differently on another machine: by this share of each value, and of the typical one.
_RELATIVE, _ABSOLUTE = 1e-9, 1e-12


def question(problem: Problem, settings: Settings) -> Record:
    return plain({"problem": problem.description(), "settings": dataclasses.asdict(settings)})


def saved_question(record: Record) -> tuple[Problem, Settings] | None:
    """Keys that are newer than the record take their defaults. None if it has keys of a later version."""
    keys, settings = record["problem"], record["settings"]
    if keys.keys() - Problem.__dataclass_fields__ or settings.keys() - Settings.__dataclass_fields__:
        return None
    missing = MissingPotential(keys["dim"], restored(record.get("potential_samples", [])))
    potential = SavedText(keys["potential"]) if keys["potential"] else missing
    return Problem(**keys | {"potential": potential}), Settings(**settings)


def same_question(record: Record, problem: Problem, settings: Settings, answered_by: str | None) -> bool:
    """Whether a result of this problem and these settings may replace or continue the record's."""
    if (saved := saved_question(record)) is None or saved[0].description() != problem.description():
        return False
    # Naming the network is no other question than one which the default has answered by it.
    if not settings.matches(
        dataclasses.replace(saved[1], method="ritz") if answered_by == "ritz" else saved[1]
    ):
        return False
    samples = record.get("potential_samples")
    return samples is None or has_samples(problem.potential, np.array(samples, dtype=float))


def potential_samples(potential: Potential, center: tuple[float, ...], width: float) -> Array:
    """Rows (x, V(x)) around a state, by which a callable potential is recognised."""
    if isinstance(potential, MissingPotential):
        return np.array(potential.samples)
    spread = width * np.geomspace(0.1, 5, _SAMPLES)[:, None]
    points = center + spread * np.random.default_rng(0).normal(size=(_SAMPLES, potential.dim))
    return np.column_stack([points, potential.unchecked(points)])


def has_samples(potential: Potential, samples: Array) -> bool:
    if isinstance(potential, MissingPotential):
        return np.array_equal(potential.samples, samples, equal_nan=True)
    values, expected = potential.unchecked(samples[:, :-1]), samples[:, -1]
    typical = np.median(np.abs(expected))
    return np.allclose(values, expected, rtol=_RELATIVE, atol=_ABSOLUTE * typical, equal_nan=True)
