"""Random problems, and the verdict of an independent method on the neural solver's answer to each."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import ortho_group

import hybrid
from hybrid import Problem

PROMISE = 1e-4  # of ‖∇u‖_p^p, in the energy


class Verdict(NamedTuple):
    name: str  # "solved", "another solution", "refused" or "WRONG"
    error: float
    problem: Problem
    remark: str = ""


def random_exponents(rng, dim, p):
    """q anywhere in its window, or 5% from an end of it or from the critical value."""
    top, critical = min(dim * p / (dim - p) if p < dim else math.inf, 4 * p), p + p * p / dim
    margin = 0.05 * (top - p)
    near = [p + margin, top - margin, critical - margin, critical + margin]
    q = rng.uniform(p + margin, top - margin) if rng.random() < 0.6 else rng.choice(near)
    return {"dim": dim, "p": p, "q": round(float(np.clip(q, p + margin, top - margin)), 4)}


def random_radial_problem(rng, max_dim=10, p_range=(1.3, 4.0)):
    dim = int(rng.integers(1, max_dim + 1))
    exponents = random_exponents(rng, dim, 2.0 if rng.random() < 0.25 else round(rng.uniform(*p_range), 2))
    height, width = 10 ** rng.uniform(-1, 1), 10 ** rng.uniform(-0.5, 0.5)
    shape = rng.choice(["exp(-(r/W)^2)", "1/(1+(r/W)^2)", "(1+(r/W)^2)^(-0.5)", "sech(r/W)"])
    potential = rng.choice(
        ["0", f"H*{shape}", f"-H*{shape}", "H*r^2", "H*r^4"], p=[0.1, 0.35, 0.35, 0.15, 0.05]
    )
    return Problem(
        **exponents,
        multiplier=-float(f"{10 ** rng.uniform(-2, 3):.3g}"),
        potential=potential.replace("H", f"{height:.3g}").replace("W", f"{width:.3g}"),
    )


def random_asymmetric_problems(rng, dim):
    """One to three anisotropic wells or bumps, perhaps in a trap; and the same, moved and turned."""
    exponents = random_exponents(rng, dim, 2.0 if rng.random() < 0.6 else round(rng.uniform(1.6, 3.0), 2))
    kind, terms = rng.choice(["wells", "bumps", "both", "trap"], p=[0.35, 0.25, 0.2, 0.2]), []
    for index in range(rng.integers(1, 4) + (dim == 1)):
        places, widths = index * rng.normal(size=dim), 10 ** rng.uniform(-0.25, 0.35, size=dim)
        square = "+".join(f"(({{{axis}}}{places[axis]:+.2f})/{widths[axis]:.2f})^2" for axis in range(dim))
        sign = {"wells": "-", "bumps": "+"}.get(kind) or rng.choice(["-", "+"])
        shape = rng.choice([f"exp(-({square}))", f"1/(1+{square})"])
        height = 10 ** rng.uniform(-0.7, 0.3)
        terms.append(
            f"{height:.2f}*({square})" if kind == "trap" and not terms else f"{sign}{height:.2f}*{shape}"
        )
    axes, shift = [f"x{axis + 1}" for axis in range(dim)], 10 ** rng.uniform(0, 2) * rng.normal(size=dim)
    turned = [
        "(" + "".join(f"{row[axis]:+.17f}*({axes[axis]}{shift[axis]:+.2f})" for axis in range(dim)) + ")"
        for row in (ortho_group.rvs(dim, random_state=rng) if dim > 1 else -np.eye(1))
    ]
    multiplier = -float(f"{10 ** rng.uniform(-0.3, 1):.3g}")
    return [
        Problem(**exponents, multiplier=multiplier, potential="".join(terms).format(*names))
        for names in (axes, turned)
    ]


def judged(problem, truth, **settings):
    state = "auto" if problem.mass is None else truth.state
    try:
        found = hybrid.solve(problem, method="ritz", state=state, **settings)
    except hybrid.SolveError as refusal:
        return Verdict("refused", 0.0, problem, str(refusal))
    error = abs(found.energy - truth.energy) / truth.kinetic
    if error < PROMISE:
        return Verdict("solved", error, problem)
    # Solutions need not be unique. A second one counts only if finite elements, started from it, confirm it.
    remark = f"energy {found.energy:.8g} at {found.center}, not {truth.energy:.8g} at {truth.center}"
    try:
        check = hybrid.solve(problem, method="fem", state=state, start=found, **settings)
    except hybrid.SolveError as refusal:
        return Verdict("WRONG", error, problem, f"{remark}. {refusal}")
    error = abs(found.energy - check.energy) / check.kinetic
    return Verdict("another solution" if error < PROMISE else "WRONG", error, problem, remark)


def _with_truth(draw, method):
    """Draws again until `method` finds a state that can be posed by its mass."""
    while True:
        problems = draw()
        try:
            truth = hybrid.solve(problems[0], method=method)
        except hybrid.SolveError:
            continue
        if 1e-30 < truth.peak < 1e30 and truth.state != "critical":
            return truth, *problems


def radial_verdicts(rng):
    """Draws λ and shoots; poses what shooting finds by multiplier and by mass."""
    truth, problem = _with_truth(lambda: [random_radial_problem(rng)], "shooting")
    return [judged(posed, truth, symmetry="radial") for posed in (problem, problem.replace(mass=truth.mass))]


def asymmetric_verdicts(rng, dim):
    """Draws λ and solves by finite elements; poses that by mass, and moved and turned by multiplier."""
    truth, problem, moved = _with_truth(lambda: random_asymmetric_problems(rng, dim), "fem")
    return [judged(problem.replace(mass=truth.mass), truth), judged(moved, truth)]
