"""Rough, distant and shifted potentials, for finite elements, shooting and verification."""

import math

import numpy as np
import pytest
from references import refused
from scipy import optimize

import hybrid
from hybrid.fem.spectrum import spectrum
from hybrid.problem import Problem


def fem(problem, **settings):
    return hybrid.solve(problem, method="fem", **settings)


def shot(problem, **settings):
    return hybrid.solve(problem, method="shooting", **settings)


@pytest.mark.parametrize("symmetry", ["radial", "none"])
@pytest.mark.parametrize("spike", ["1e7/sqrt(pi) * exp(-(1e7*(x-0.7))^2)", "1e7*(abs(x-0.7) < 5e-8)"])
def test_a_spike_acts_as_its_integral(spike, symmetry):
    """−u″ − δ u = −u + u³ has u = √2 sech(|x| + artanh ½), with ∫u² = 2 and J = −7/12."""
    solution = fem(Problem(dim=1, q=4, multiplier=-1, potential=f"-{spike}"), symmetry=symmetry)
    assert (solution.mass**2, solution.energy) == pytest.approx((2, -7 / 12), rel=1e-5)
    assert not solution.translation_saddle


def test_jumps_off_the_centre_of_a_line_give_the_exact_eigenvalue():
    def mismatch(level):
        k = math.sqrt(level)
        return 2 * k - math.atan(math.sqrt(3 - level) / k) - math.atan(math.sqrt(50 - level) / k)

    solution = fem(Problem(dim=1, q=4, mass=1e-6, potential="3*(x < -1) + 50*(x > 1)"), state="minimizer")
    assert solution.multiplier == pytest.approx(optimize.brentq(mismatch, 0.1, 2.9), rel=1e-9)


def test_a_narrow_box_in_the_plane_is_not_missed():
    smooth = Problem(dim=2, q=3, mass=2, potential="-exp(-r^2)")
    plain = shot(smooth)
    boxed = fem(smooth.replace(potential="-exp(-r^2) - 10*((x-0.3)^2 + y^2 < 0.01^2)"), accuracy="low")
    first_order = -10 * np.pi * 0.01**2 * plain([[0.3, 0]])[0] ** 2 / 2
    assert boxed.energy - plain.energy == pytest.approx(first_order, abs=1e-4 * plain.kinetic)


def test_a_second_singularity_is_no_reason_to_deny_a_solution():
    problem = Problem(dim=1, q=4, mass=1.5, potential="-1/sqrt(abs(x)) - 1e4*exp(-((x-0.7)/1e-4)^2)")
    by_mass = fem(problem)
    assert fem(problem.replace(multiplier=by_mass.multiplier)).mass == pytest.approx(1.5, rel=1e-5)


@pytest.mark.parametrize("potential", ["log(abs(x))", "-abs(x)^-0.25", "-abs(x)^-0.5"])
def test_a_mild_singularity_at_the_centre_of_the_line(potential):
    problem = Problem(dim=1, q=4, multiplier=-3, potential=potential)
    solution = fem(problem)
    assert solution.energy == pytest.approx(shot(problem).energy, rel=1e-6)
    assert not solution.translation_saddle


def test_the_seam_between_two_deep_pieces_is_no_spike():
    whole = Problem(dim=1, q=4, mass=1, potential="-1e6*(abs(x) < 1)")
    pieces = whole.replace(potential="-1e6*(x > -1)*(x < 0) - 1e6*(x > 0)*(x < 1)")
    assert fem(pieces).multiplier == pytest.approx(fem(whole).multiplier, abs=1e-6)


def test_a_sheet_along_an_axis_is_no_reason_to_deny_a_solution():
    """The sheet binds at −π/4 and the well by less than 1, so λ = −2 lies below the spectrum."""
    problem = Problem(dim=2, q=3, multiplier=-2, potential="-exp(-x^2 - 3*y^2) - 1e3*exp(-((x-0.3)/1e-3)^2)")
    with refused("rough-potential"):
        fem(problem)


def test_a_tilted_box_with_impenetrable_walls():
    hard, soft = (
        fem(Problem(dim=1, q=4, mass=1, potential=f"{height}*(abs(x-0.1) > 2) + tanh(x)/9"))
        for height in (1e20, 1e10)
    )
    assert hard.energy == pytest.approx(soft.energy, abs=1e-5 * soft.kinetic)


@pytest.mark.parametrize("solve", [fem, shot])
def test_a_singular_well_far_from_the_origin(solve):
    near = Problem(dim=2, q=3, mass=2, potential="-r^-0.5")
    far = solve(near.replace(potential="-((x-1e6)^2 + y^2)^-0.25"))
    assert far.energy == pytest.approx(shot(near).energy, rel=1e-9)
    assert hybrid.verify(far).morse_index == 1


@pytest.mark.parametrize(
    ("dim", "potential", "cause"),
    [
        (3, "-0.24/r^2", "too-singular"),
        (1, "-1/abs(x-2)", "too-singular"),
        (1, "1/r - 3*exp(-x^2)", "too-singular"),
        (1, "-1e9*(abs(x-1) < 5e-10) - exp(-x^2)", "rough-potential"),
    ],
)
def test_what_no_mesh_resolves_is_refused(dim, potential, cause):
    with refused(cause):
        fem(Problem(dim=dim, q=3, multiplier=-3, potential=potential))


def test_a_formula_that_is_undefined_on_the_axes():
    problem = Problem(dim=2, q=3, mass=3, potential="-sin(x)/x * sin(2*y)/(2*y)")
    moved = problem.replace(potential="-sin(x-0.1)/(x-0.1) * sin(2*y-1)/(2*y-1)")
    assert fem(problem, accuracy="low").energy == pytest.approx(fem(moved, accuracy="low").energy, rel=1e-5)


def test_a_state_that_runs_off_a_bump_is_refused():
    with refused("not-held"):
        fem(Problem(dim=1, q=4, multiplier=-0.3, potential="0.2*tanh(x) + 2*exp(-x^2)"))


@pytest.mark.parametrize("solve", [fem, shot])
def test_a_constant_in_the_potential_shifts_the_energy_or_is_refused(solve):
    plain = shot(Problem(dim=1, q=4, multiplier=-1, potential="-exp(-r^2)"))

    def error(offset, **given):
        solution = solve(plain.problem.replace(potential=f"{offset} - exp(-r^2)", **given))
        return abs(solution.energy - plain.energy - offset * plain.mass**2 / 2) / plain.kinetic

    assert error(1e6, mass=plain.mass) < 1e-8
    assert error(1e5, multiplier=1e5 - 1) < 1e-5
    with refused("rounding", match="Subtract the constant part"):
        error(3e6, multiplier=3e6 - 1)


def test_a_constant_costs_the_plane_no_cells():
    plain = Problem(dim=2, q=3, mass=3, potential="-exp(-r^2)")
    raised = fem(plain.replace(potential="1e6 - exp(-r^2)"), symmetry="none")
    assert raised.energy - 1e6 * 3**2 / 2 == pytest.approx(shot(plain).energy, rel=1e-6)
    assert raised.diagnostics["cells"] < 1000


@pytest.mark.parametrize("mass", [1e-4, 1e-10, 1e-40])
@pytest.mark.parametrize(("dim", "symmetry"), [(3, "radial"), (1, "none")])
def test_a_nearly_linear_state_has_the_slope_of_first_order_theory(dim, symmetry, mass):
    """λ = N − m² ∫φ⁴, where φ is the oscillator's ground state."""
    solution = fem(Problem(dim=dim, q=4, mass=mass, potential="r^2"), symmetry=symmetry)
    assert solution.mass_slope == pytest.approx(-((2 * np.pi) ** (dim / 2)) / (2 * mass**2), rel=1e-6)
    assert solution.state == "minimizer"


def test_a_radial_step_is_verified():
    report = hybrid.verify(shot(Problem(q=4, multiplier=-2, potential="-2*(r < 1.3)")))
    assert report.residual_upper < 1e-12 and report.morse_index == 1


def test_a_spike_near_the_limit_of_rounding_gets_no_false_spectrum():
    """Both act as −δ, whose state is stable. The mesh resolves the wider one only."""
    wide, narrow = (
        spectrum(shot(Problem(dim=1, q=4, multiplier=-1, potential=f"-{k}/sqrt(pi) * exp(-({k}*x)^2)")))
        for k in (1e7, 1e14)
    )
    assert (wide.morse_index, wide.growth_rate, wide.stable) == (1, 0, True)
    assert (narrow.morse_index, narrow.growth_rate, narrow.stable) == (None, None, None) and narrow.notes


def test_a_singular_sheet_is_refused_on_a_small_mesh(caplog):
    with caplog.at_level("INFO", "hybrid.fem"), refused("rough-potential"):
        fem(Problem(dim=2, q=4, multiplier=-5, potential="-1/abs(r-1)^0.5"), symmetry="none")
    assert max(record.args[1] for record in caplog.records if record.name == "hybrid.fem.stage") < 8000


def test_a_faint_singular_sheet_is_solved():
    problem = Problem(dim=2, q=4, multiplier=-5, potential="-exp(-r^2) - 1e-4/abs(r-1)^0.5")
    solution = fem(problem, symmetry="none", accuracy="low")
    assert solution.energy == pytest.approx(shot(problem).energy, abs=1e-4 * solution.kinetic)


def test_a_faint_spike_decides_the_morse_index():
    """It outweighs the well by far, and drives the state off in both directions."""
    potential = "-1e-5*exp(-r^2) + 1e2*exp(-(x^2 + 2*y^2)/1e-3^2)"
    assert (
        spectrum(fem(Problem(dim=2, q=3, multiplier=-1, potential=potential), center=[0, 0])).morse_index == 3
    )


@pytest.mark.parametrize("height", [1e7, 1e20])
def test_a_high_wall_moves_out_by_its_skin_depth(height):
    solution = fem(Problem(q=4, mass=1e-6, potential=f"{height}*(r > 2)"), state="minimizer")
    assert solution.multiplier == pytest.approx((math.pi / (2 + height**-0.5)) ** 2, rel=2e-6)


def test_a_lattice_of_rings_holds_its_state_at_the_centre():
    problem = Problem(dim=2, q=3, mass=4, potential="-cos(2*r)")
    radial = fem(problem, symmetry="radial")
    assert radial.width < 3 and hybrid.verify(radial).error_l2 < 1e-6
