"""The Morse index and the growth rate, against reference values and closed forms."""

import numpy as np
import pytest
import torch
from references import ROWS, problem_of

import hybrid
from hybrid.fem.spectrum import morse_index, spectrum
from hybrid.problem import Problem


def shot(problem):
    return hybrid.solve(problem, method="shooting")


def fem(problem, **settings):
    return hybrid.solve(problem, method="fem", **settings)


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if "growth_rate" in row])
def test_reference_rows(name):
    found, row = spectrum(shot(problem_of(name, "multiplier"))), ROWS[name]
    assert found.morse_index == row.get("morse_index", 1)
    assert found.growth_rate == pytest.approx(row["growth_rate"], rel=1e-6)
    assert found.stable == (row["growth_rate"] == 0)


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if "state" in row])
def test_of_two_states_the_minimizer_is_stable(name):
    found = spectrum(shot(problem_of(name, "multiplier")))
    assert found.morse_index == 1
    assert found.stable == (found.growth_rate == 0) == (ROWS[name]["state"] == "minimizer")


def test_three_dimensions_without_symmetry(fem_in_space):
    assert morse_index(fem_in_space("anisotropic bump")) == 4
    found = spectrum(fem_in_space("two wells"))
    assert (found.morse_index, found.stable) == (1, False)
    assert found.notes == ("It is unstable to collapse or spreading.",)


@pytest.mark.parametrize("potential", ["0", "1/(1+r^2)", "-exp(-r^2)"])
def test_the_whole_plane_agrees_with_the_angular_orders(potential):
    problem = Problem(dim=2, q=6, multiplier=-1, potential=potential)
    whole, radial = spectrum(fem(problem, symmetry="none")), spectrum(shot(problem))
    assert whole.morse_index == radial.morse_index == (3 if "/" in potential else 1)
    assert whole.growth_rate == pytest.approx(radial.growth_rate, rel=1e-4)


@pytest.mark.parametrize("symmetry", ["radial", "none"])
def test_the_townes_state_is_unstable_without_growth(symmetry):
    found = spectrum(fem(problem_of("Townes (mass-critical)", "multiplier"), symmetry=symmetry))
    assert (found.morse_index, found.growth_rate, found.stable) == (1, 0, False)


@pytest.mark.parametrize("symmetry", ["radial", "none"])
def test_a_soliton_rolls_off_a_faint_bump_as_a_particle_does(symmetry):
    # x″ = −2⟨V′⟩, and for V = ε sech² x under the density sech² x / 2, ⟨V″⟩ = −8ε/15.
    found = spectrum(fem(Problem(dim=1, q=4, multiplier=-1, potential="1e-9/cosh(x)^2"), symmetry=symmetry))
    assert (found.morse_index, found.stable) == (2, False)
    assert found.growth_rate == pytest.approx(np.sqrt(16e-9 / 15), rel=1e-4)


def test_a_narrow_state_still_feels_its_bump():
    assert morse_index(shot(Problem(q=4, mass=0.01, potential="1/(1+r^2)"))) == 4
    planar = fem(Problem(dim=2, q=6, multiplier=-1e8, potential="1/(1 + (x-1)^2 + 2*y^2)"))
    assert (morse_index(planar), planar.translation_saddle) == (3, True)


def test_a_nearly_linear_state_has_one_negative_direction():
    found = spectrum(fem(Problem(q=4, mass=1e-3, potential="r^2")))
    assert (found.morse_index, found.stable) == (1, True)


def test_the_direction_of_a_saddle_is_named():
    free = Problem(dim=2, q=3, multiplier=-9)
    found = spectrum(fem(free.replace(potential="-exp(-r^2) * (1 + 3*y^2)"), start=shot(free)))
    assert found.morse_index == 2
    assert found.notes[0].replace("-", "") == "It is unstable to moving along (0, 1)."


def test_rings():
    problem = Problem(dim=2, q=3, multiplier=-4, potential="-5*exp(-(r-2)^2)")
    spot, ring = spectrum(fem(problem)), spectrum(fem(problem, symmetry="radial"))
    assert (spot.morse_index, spot.stable) == (1, True)  # its rotation is a zero mode
    assert ring.morse_index >= 3 and ring.growth_rate > 0


def test_candidates():
    problem = Problem(dim=1, q=4, multiplier=-1)
    near = hybrid.candidate(problem, lambda x: -1.4143 / torch.cosh(x[:, 0] - 3))
    assert (spectrum(near).morse_index, spectrum(near).stable) == (1, True)
    far = spectrum(hybrid.candidate(problem, lambda x: 3 * torch.exp(-(x[:, 0] ** 4))))
    assert (far.morse_index, far.growth_rate, far.stable) == (None, None, None)


def test_the_summary_names_the_instabilities(cli):
    out = cli("solve", "--q=4", "--mass=4", "--potential=1/(1+r^2)", "--method=fem", "--verify").out
    assert "unstable to collapse or spreading, and to moving in any direction" in out


def test_there_is_none_for_other_p():
    found = spectrum(shot(problem_of("p = 2.5", "multiplier")))
    assert found.morse_index is None and "p = 2" in found.notes[0]
