"""The largest attractive condensate that a trap holds, against the trap's anisotropy.

    python demos/collapse_threshold.py [--ratios 0.5 1 2 4] [--method fem] [--out out/collapse_threshold]

N atoms of mass M, with the scattering length a < 0, obey the Gross–Pitaevskii equation

    μψ = −(ħ²/2M) Δψ + (M/2) (ω⊥² (x² + y²) + ωz² z²) ψ + (4πħ²a/M) |ψ|² ψ,      ∫|ψ|² = N.

With lengths in units of a⊥ = √(ħ/Mω⊥) and u² = 8π |a| a⊥² |ψ|², this is

    −Δu + (x² + y² + κ² z²) u = λu + u³,      κ = ωz/ω⊥,   λ = 2μ/ħω⊥,   m² = 8π N |a| / a⊥.

Above the mass of the branch's fold no state exists, and the condensate collapses. The threshold is usually quoted
as k = N |a| / ā, where ā = a⊥ κ^(−1/6) is the oscillator length of the geometric mean frequency.
"""

import argparse
import math
from pathlib import Path

from matplotlib.figure import Figure
from scipy import constants

import hybrid

# Rubidium-85, with its scattering length tuned to −10 Bohr radii, in a trap of 17.5 Hz.
ATOM = 84.912 * constants.atomic_mass
SCATTERING_LENGTH = 10 * constants.physical_constants["Bohr radius"][0]
RADIAL_HERTZ = 17.5


def fold(ratio: float, method: str) -> hybrid.Solution:
    """λ falls from the linear state's 2 + κ. A narrow range, in units of the mean frequency, is tried first."""
    top, frequency = 2 + ratio, ratio ** (1 / 3)
    trap = hybrid.Problem(q=4, mass=1, potential="x^2 + y^2 + (kappa*z)^2", parameters={"kappa": ratio})
    for near, far in ((2.15, 2.45), (1.0, 6.0)):
        multipliers = top - near * frequency, top - far * frequency
        found = hybrid.branch(trap, multiplier_range=multipliers, points=2, method=method, accuracy="low")
        if found.folds:
            return found.folds[0]
    raise SystemExit(f"The branch of κ = {ratio:g} has no fold down to λ = {multipliers[1]:.3g}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ratios", type=float, nargs="+", default=[0.5, 1, 2, 4], help="values of κ")
    parser.add_argument("--method", choices=("fem", "ritz"), default="fem")
    parser.add_argument("--out", type=Path, default=Path("out/collapse_threshold"))
    options = parser.parse_args()
    if min(options.ratios) <= 0:
        parser.error("a ratio of frequencies is positive")

    length = math.sqrt(constants.hbar / (ATOM * 2 * math.pi * RADIAL_HERTZ))
    print(f"Rubidium-85 at ω⊥ = 2π × {RADIAL_HERTZ} Hz: a⊥ = {1e6 * length:.3f} μm, a = −10 Bohr radii")
    print(f"{'κ':>6}{'mass m':>11}{'λ':>9}{'k':>10}{'atoms':>8}{'μ/h in Hz':>12}")
    ratios, thresholds = sorted(options.ratios), []
    for ratio in ratios:
        state = fold(ratio, options.method)
        strength = state.mass**2 / (8 * math.pi)  # N |a| / a⊥
        thresholds.append(strength * ratio ** (1 / 6))
        print(
            f"{ratio:6g}{state.mass:11.5f}{state.multiplier:9.3f}{thresholds[-1]:10.5f}"
            f"{strength * length / SCATTERING_LENGTH:8.0f}{state.multiplier * RADIAL_HERTZ / 2:12.2f}",
            flush=True,
        )

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.semilogx(ratios, thresholds, "o-", base=2)
    axes.set(xlabel="anisotropy κ = ωz/ω⊥", ylabel="k = N |a| / ā", title="Collapse threshold")
    axes.grid(alpha=0.3)
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out / "collapse_threshold.png")
    print(f"Wrote {options.out / 'collapse_threshold.png'}")


if __name__ == "__main__":
    main()
