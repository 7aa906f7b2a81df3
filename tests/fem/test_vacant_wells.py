"""The Morse index is that of all R^N: it counts the levels of wells that the state does not sit in."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.linalg import eigvalsh_tridiagonal

import hybrid
from hybrid import Problem
from hybrid.fem.spectrum import spectrum


def sech(x):
    return 1 / torch.cosh(x[:, 0])


def beside_the_home_well(potential):
    """sech x solves the equation in the well −sech² x, at λ = −1."""
    return hybrid.candidate(Problem(dim=1, q=4, multiplier=-1, potential=f"-sech(x)^2 + {potential}"), sech)


def test_verify_counts_a_far_well():
    report = hybrid.verify(beside_the_home_well("-6*sech(x-25)^2"))  # its levels are −4 and λ itself
    assert (report.morse_index, report.stable, report.growth_rate) == (2, False, None)
    assert "another well" in report.notes[-1]


@pytest.mark.parametrize(
    ("potential", "levels"),
    [
        # −n(n+1) k² sech² kx has the levels −k²(n − j)² for j < n.
        ("-1.71*sech(x-25)^2", 0),  # n = 0.9
        ("-2.0301*sech(x-25)^2", 1),  # n = 1.01
        ("-15.75*sech(x+4000)^2", 3),  # n = 3.5
        ("-750000*sech(1000*(x-17))^2", 1),  # n = 0.5, in a coarse part of the state's own mesh
        (" ".join(f"- 3.75*sech(x-{30 * k})^2" for k in range(1, 6)), 5),  # n = 1.5
        ("-30*(abs(x-40) < 1)", 4),  # 2√29 is between 3π and 4π, and the walls' phases add less than π
    ],
)
def test_each_level_below_the_multiplier_counts(potential, levels):
    found = spectrum(beside_the_home_well(potential))
    assert (found.morse_index, found.stable) == (1 + levels, levels == 0)


def test_endless_wells_have_no_index():
    found = spectrum(beside_the_home_well("-8*sin(x)^2*(x > 8*pi)"))
    assert (found.morse_index, found.stable) == (None, False)
    assert "at least" in found.notes[0]


def test_a_resonance_has_no_index():
    walls = beside_the_home_well("-2*(abs(x) > 30)")
    assert spectrum(walls).morse_index is None


def levels_below(multiplier, dim, depth, middle):
    """Of the shell −depth · exp(−(r − middle)²), by finite volumes at each angular order."""
    step, count = 0.005, 0
    r = step * (np.arange(round((middle + 15) / step)) + 0.5)
    faces, volumes = (r + step / 2) ** (dim - 1) / step**2, r ** (dim - 1)
    for order in range(100):
        heights = order * (order + dim - 2) / r**2 - depth * np.exp(-((r - middle) ** 2))
        diagonal = (faces + np.append(0, faces[:-1])) / volumes + heights
        beside = -faces[:-1] / np.sqrt(volumes[1:] * volumes[:-1])
        found = eigvalsh_tridiagonal(diagonal, beside, select="v", select_range=(-depth, multiplier))
        count += len(found) * (2 * order + 1 if dim == 3 else min(order + 1, 2))
    return count


def at_home(dim, potential):
    """The state of the well −exp(−r²), put where V has more wells."""
    alone = hybrid.solve(Problem(dim=dim, q=3, multiplier=-2, potential="-exp(-r^2)"), method="shooting")
    return replace(alone, problem=alone.problem.replace(potential=f"-exp(-r^2) + {potential}"))


@pytest.mark.parametrize("dim", [2, 3])
def test_a_far_shell_counts_by_angular_order(dim):
    found = spectrum(at_home(dim, "-4*exp(-(r-20)^2)"))
    assert (found.morse_index, found.stable) == (1 + levels_below(-2, dim, 4, 20), False)


@pytest.mark.parametrize(("dim", "depth"), [(2, 4), (2, 16), (3, 9)])
def test_a_far_well_without_symmetry(dim, depth):
    far = f"-{depth}*exp(-((x-8)^2 + (y+3)^2{' + z^2' * (dim - 2)}))"
    assert spectrum(at_home(dim, far)).morse_index == 1 + levels_below(-2, dim, depth, 0)


def test_a_true_solution_beside_an_equal_well_keeps_its_index():
    problem = Problem(dim=2, q=4, mass=0.5, potential="-6*exp(-((x-4)^2+y^2)) - 6*exp(-((x+4)^2+y^2))")
    found = spectrum(hybrid.solve(problem, method="fem", center=(4, 0)))
    assert (found.morse_index, found.stable) == (1, True)
