import numpy as np
import pytest
from scipy import linalg, optimize

import hybrid
from hybrid import Problem

BUMP = Problem(dim=1, q=4, mass=3, potential="exp(-x^2)")


def shot(problem, **settings):
    return hybrid.solve(problem, method="shooting", **settings)


@pytest.mark.parametrize(
    ("problem", "symmetry", "state"),
    [
        (BUMP, "auto", "saddle"),
        (BUMP, "radial", "minimizer"),
        (BUMP.replace(potential="-exp(-x^2)"), "auto", "minimizer"),
        (BUMP.replace(q=8, multiplier=-4), "auto", "mountain-pass"),
    ],
)
def test_the_state_counts_the_directions_within_its_class(problem, symmetry, state, tmp_path):
    solution = shot(problem, symmetry=symmetry)
    solution.save(tmp_path)
    assert solution.state == hybrid.load(tmp_path).state == hybrid.verify(solution).state == state


@pytest.mark.parametrize("problem", [BUMP, BUMP.replace(multiplier=-4)])
def test_a_saddle_serves_where_a_minimizer_is_asked_for(problem):
    assert [hybrid.solve(problem, state=state).state for state in ("minimizer", "saddle")] == 2 * ["saddle"]


def lowest_odd_eigenvalue(solution, length=18.0, count=320):
    """Of L₊, in a basis of sines."""
    x, wavenumbers = np.arange(1, count) * length / count, np.arange(1, count) * np.pi / length
    sines = np.sqrt(2 / count) * np.sin(np.outer(x, wavenumbers))
    local = solution.problem.potential(x[:, None]) - solution.multiplier - 3 * solution(x[:, None]) ** 2
    return linalg.eigvalsh(sines * wavenumbers**2 @ sines.T + np.diag(local), subset_by_index=[0, 0])[0]


@pytest.mark.parametrize(
    ("potential", "masses"),
    [
        ("-6*sech(x-5)^2 - 6*sech(x+5)^2", (2e-4, 2e-3)),
        ("x^2 + 3*exp(-9*x^2)", (1, 3)),
        ("-3.9*exp(-x^2) - 4*exp(-(x-7)^2) - 4*exp(-(x+7)^2)", (1e-3, 4e-3)),
    ],
)
def test_an_even_state_is_a_saddle_just_past_its_bifurcation(potential, masses):
    problem = Problem(dim=1, q=4, mass=masses[0], potential=potential)
    light = shot(problem, symmetry="radial")

    def even(mass):
        return shot(problem.replace(mass=mass), symmetry="radial", start=light)

    critical = optimize.brentq(lambda mass: lowest_odd_eigenvalue(even(mass)), *masses, rtol=1e-5)
    assert [even(share * critical).translation_saddle for share in (0.9995, 1.0005)] == [False, True]


def test_a_bifurcation_is_seen_where_the_state_is_all_but_linear():
    """Between such wells the splitting falls like exp(−4 · distance), and the squared mass of the pitchfork too."""
    near, far = (
        Problem(dim=1, q=4, mass=1e-3, potential=f"-6*sech(x-{a})^2 - 6*sech(x+{a})^2") for a in (4, 7)
    )
    critical = optimize.brentq(
        lambda mass: lowest_odd_eigenvalue(shot(near.replace(mass=mass), symmetry="radial")),
        1e-3,
        1e-2,
        rtol=1e-2,
    )
    masses = critical * np.exp(-6) * np.array([1e-3, 0.9, 1.1])
    found = [shot(far.replace(mass=mass), symmetry="radial").translation_saddle for mass in masses]
    assert found == [False, False, True]


@pytest.mark.parametrize(
    ("dim", "potential", "multiplier"),
    [(3, "1e-8*exp(-r^2)", -1), (2, "1e-6*exp(-(r/0.01)^2)", -1), (3, "1e-6/r", -1), (1, "exp(-x^2)", -1e20)],
)
def test_a_faint_bump_makes_a_saddle_and_a_faint_well_does_not(dim, potential, multiplier):
    bump, well = (
        shot(Problem(dim=dim, q=4, multiplier=multiplier, potential=sign + potential)) for sign in ("", "-")
    )
    assert (bump.translation_saddle, well.translation_saddle) == (True, False)
