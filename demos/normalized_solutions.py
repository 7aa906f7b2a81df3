"""Tables 1 to 5 and Figures 2 to 8 of "Learning normalized solutions of quasilinear Schrödinger operators".

python demos/normalized_solutions.py [--out out/normalized_solutions] [--widths 8 16 24 32] [--seeds 0 1 2 3 4]

The 16 runs of Algorithm 1 take about 6 minutes on one core. Each is kept in the output folder, and is not run again.
"Published" figures are those of the paper's running text, which gives ranges for Tables 3 to 5.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

import hybrid
from hybrid.view.fibre import fibre_map

POTENTIALS = {"free": "0", "bump": "1/(1+r^2)"}
KAPPA = 0.8
MANUFACTURED = {(3, 4): -2.838, (2, 5): -2.149, (4, 4): -3.638}  # (N, q): the published V(0)
PUBLISHED_REFERENCES = {
    "free": {"peak": 4.3373876800, "mass": 4.347096, "energy": 9.448623, "kinetic": 56.6917},
    "bump": {"peak": 5.4310130317, "mass": 4.042578, "energy": 16.410753, "kinetic": 70.9575},
}
COLUMNS = ("energy", "λ_R", "λ_AL − λ_R", "L²", "H¹", "residual", "g/m²", "t")
_ENERGY, _RAYLEIGH, _GAP = "7e-7 to 1.2e-5", "2.7e-6 to 1.4e-5", "2e-6 to 9e-5"
_RESIDUAL, _T = "1.4e-3 to 2e-2", "1.27 to 1.52"
PUBLISHED_WIDTHS = {
    "free": (_ENERGY, _RAYLEIGH, _GAP, "8e-4 to 1.6e-3", "", _RESIDUAL, "≤ 2e-11", _T),
    "bump": (_ENERGY, _RAYLEIGH, _GAP, "7e-4 to 2.2e-3", "", _RESIDUAL, "≤ 4e-12", _T),
}
PUBLISHED_SEEDS = {
    "free": ("3.4e-6 to 5.3e-6", "", "", "7e-4 to 1.2e-3", "", "", "", _T),
    "bump": ("7e-7 to 3.8e-6", "", "", "7e-4 to 1.3e-3", "", "", "", _T),
}


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")


def panels(count=1):
    figure = Figure(figsize=(5 * count, 3.8), layout="constrained")
    return figure, figure.subplots(1, count, squeeze=False)[0]


def save(figure, folder, number):
    for axes in figure.axes:
        axes.legend()
    figure.savefig(folder / f"figure_{number}.png", dpi=120)


def on_axis(radii, dim=3):
    return radii[:, None] * np.eye(1, dim)


def manufactured(folder):
    """The potential comes from automatic differentiation, and the residual's Laplacian from equation 74."""
    radii, rows = np.linspace(0, 40, 4001), []
    bracket = np.hypot(1, radii)
    w = np.exp(-KAPPA * bracket)
    figure, (axes,) = panels()
    for (dim, q), published in MANUFACTURED.items():
        made = hybrid.manufacture(
            lambda x: torch.exp(-KAPPA * (1 + x.square().sum(1)).sqrt()), dim=dim, q=q, multiplier=-(KAPPA**2)
        )
        potential = made.potential(torch.from_numpy(on_axis(radii, dim))).numpy()
        laplacian = (KAPPA * radii / bracket) ** 2 - KAPPA / bracket**3 - (dim - 1) * KAPPA / bracket
        excess = np.abs(potential + KAPPA**2 - w ** (q - 2) - laplacian)
        residual = (excess * w).max() / w[0] ** (q - 1)
        errors, heights = (
            (f"{x:.0e}" for x in (excess.max(), residual)),
            (f"{potential[i]:.3f}" for i in (800, 0)),
        )
        rows.append((dim, q, *errors, *heights, published))
        if dim == 3:
            axes.plot(radii[:1000], np.c_[w, potential][:1000], label=["w", "V"])
    header = ("N", "q", "Δw/w", "residual", "V(8)", "V(0)", "published V(0)")
    table("Table 1. Manufactured solutions (published: Δw/w to 1e-15, residuals at round-off)", header, rows)
    axes.set(xlabel="r", title="Manufactured solution, N = 3, q = 4")
    save(figure, folder, 2)


def references(folder):
    shot = {
        name: hybrid.solve(hybrid.Problem(q=4, multiplier=-1, potential=potential), method="shooting")
        for name, potential in POTENTIALS.items()
    }
    rows = [
        (name, key, f"{getattr(shot[name], key):.10f}", value)
        for name, values in PUBLISHED_REFERENCES.items()
        for key, value in values.items()
    ]
    table("Section 8.2. References by shooting", ("problem", "figure", "ours", "published"), rows)

    radii = np.linspace(0.05, 12, 300)
    values = shot["free"](on_axis(radii))
    figure, (axes,) = panels()
    axes.semilogy(radii, values, label="U")
    axes.semilogy(
        radii, values[-1] * radii[-1] / radii * np.exp(radii[-1] - radii), "--", label="C exp(−r)/r"
    )
    axes.set(xlabel="r", title="Decay of the ground state")
    save(figure, folder, 4)

    dilations = np.linspace(0.5, 1.5, 101)
    figure, (axes,) = panels()
    for name, solution in shot.items():
        axes.plot(dilations, fibre_map(solution, dilations), label=name)
    axes.set(xlabel="t", ylabel="J(U_t)", title="The fibre map has its maximum at t = 1")
    save(figure, folder, 5)
    return shot


def branch(folder):
    kappas = np.geomspace(0.25, 4, 9)
    states = [
        hybrid.solve(hybrid.Problem(q=4, multiplier=-(kappa**2)), method="shooting") for kappa in kappas
    ]
    mass, energy = np.array([(state.mass, state.energy) for state in states]).T
    slope = np.polyfit(np.log(mass), np.log(energy), 1)[0]
    rows = np.c_[kappas, mass, energy, -(kappas**2), energy * mass**2][::2].round(6)
    table(f"Table 2. The branch: slope {slope:.8f} (published −2.0000)", ("κ", "m", "γ", "λ", "γm²"), rows)
    figure, (left, right) = panels(2)
    left.loglog(mass, energy, "o-", label="γ(m)")
    right.plot(mass, -(kappas**2), "o-", label="λ(m)")
    figure.supxlabel("m")
    save(figure, folder, 6)


def trained(folder, name, reference, width, seed):
    """The result and its row of errors, or None twice where the method refuses its own result."""
    path = folder / f"{name}_width_{width}_seed_{seed}"
    if not path.exists():
        problem = reference.problem.replace(mass=reference.mass)
        try:
            hybrid.solve(problem, method="ritz-al", seed=seed, recipe={"width": width}).save(path)
        except hybrid.NotConverged as error:
            print(f"{name}, width {width}, seed {seed}: {error}")
            return None, np.full(len(COLUMNS), np.nan)
    solution = hybrid.load(path)
    errors, checks = hybrid.compare(solution, reference), solution.diagnostics
    radii = np.linspace(0, 12, 4000)
    cube = np.sqrt(np.trapezoid(4 * np.pi * radii**2 * solution(on_axis(radii)) ** 6, radii))
    row = (errors.energy, errors.multiplier, checks["multiplier_al_gap"], errors.profile, errors.sobolev)
    return solution, np.array(
        [*row, checks["residual_strong"] / cube, checks["constraint"], checks["fibre_t"]]
    )


def cells(row):
    return [*(f"{x:.1e}" for x in row[:-1]), f"{row[-1]:.2f}"]


def algorithm(folder, shot, widths, seeds):
    (overlay, profiles), (progress, (history,)), (sweep, by_width) = panels(2), panels(), panels(2)
    radii, spreads = np.linspace(0, 6, 200), []
    for index, (name, reference) in enumerate(shot.items()):
        runs = {width: trained(folder, name, reference, width, seeds[0]) for width in widths}
        rows = [(width, *cells(row)) for width, (_, row) in runs.items()]
        title = f"Table {3 + index}. Algorithm 1 for V = {POTENTIALS[name]}: relative errors, and the raw iterate's t"
        table(title, ("width", *COLUMNS), [*rows, ("published", *PUBLISHED_WIDTHS[name])])
        spread = np.array([trained(folder, name, reference, widths[-1], seed)[1] for seed in seeds])
        ranges = map(" to ".join, zip(cells(spread.min(0)), cells(spread.max(0)), strict=True))
        spreads += [(name, *ranges), ("published", *PUBLISHED_SEEDS[name])]

        errors = np.array([row for _, row in runs.values()])[:, [0, 1, 3, 5]]
        by_width[index].semilogy(widths, errors, "o-", label=["energy", "λ_R", "profile", "residual"])
        by_width[index].set(xlabel="width", ylabel="relative error", title=name)
        profiles[index].plot(radii, reference(on_axis(radii)), label="shooting")
        profiles[index].set(xlabel="r", title=name)
        if widest := runs[widths[-1]][0]:
            profiles[index].plot(radii, widest(on_axis(radii)), "--", label="Algorithm 1")
            history.semilogy(np.abs(np.array(widest.history)[:, 1] / reference.energy - 1), label=name)
    table(
        f"Table 5. The spread over {len(seeds)} seed(s) at width {widths[-1]}", ("problem", *COLUMNS), spreads
    )
    history.set(xlabel="step", ylabel="relative error of F")
    for figure, number in ((overlay, 3), (progress, 7), (sweep, 8)):
        save(figure, folder, number)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("out/normalized_solutions"))
    parser.add_argument("--widths", type=int, nargs="+", default=[8, 16, 24, 32])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2, 3, 4])
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    manufactured(options.out)
    solutions = references(options.out)
    branch(options.out)
    algorithm(options.out, solutions, options.widths, options.seeds)
    print(f"\nThe figures are in {options.out}.")
