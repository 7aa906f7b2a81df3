"""The default solvers beside the published methods, DeepXDE and the classical methods: error against time.

pip install deepxde      # or the extra: pip install -e ".[benchmarks]"
OMP_NUM_THREADS=1 python benchmarks/published.py [--out out/published.png] [--without-deepxde]

Times are CPU seconds of one call, after the imports and before any cache holds that problem.
"""

import argparse
import contextlib
import os
import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import hybrid
from hybrid.papers.soliton.equation import Equation

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from references import problem_of

POWER = 3


def timed(function, *arguments, **keywords):
    began = time.process_time()
    result = function(*arguments, **keywords)
    return time.process_time() - began, result


def in_space(name):
    """For each method, points (seconds, relative L² error). The last is the method's default."""
    problem = problem_of(name)
    seconds, truth = timed(hybrid.solve, problem, method="shooting")
    print(f"\n{name}: relative L² error against shooting, which takes {seconds:.2f} s")
    traces = {}
    for method in ("ritz", "ritz-al", *(["petviashvili"] if name == "free cubic" else [])):
        seconds, solution = timed(hybrid.solve, problem, method=method)
        traces[method] = [(seconds, hybrid.compare(solution, truth).profile)]
    return traces


def on_the_line(with_deepxde):
    print(f"\nsoliton, power {POWER}: largest error against the closed form")
    traces = {}
    for method in ("auto", "weinstein", "petviashvili"):
        seconds, soliton = timed(hybrid.solve_soliton, POWER, method=method)
        x, exact = soliton.curve.x, soliton.equation.exact(soliton.curve.x)
        traces[method] = [
            (seconds * soliton.history[step - 1][1] / soliton.seconds, np.abs(curve(x) - exact).max())
            for step, curve in soliton.checkpoints[:-1]
        ] + [(seconds, soliton.error_max)]
    if with_deepxde:
        with contextlib.redirect_stdout(sys.stderr):
            traces["DeepXDE"] = deepxde_trace(Equation(POWER))
    return traces


def deepxde_trace(equation):
    """The paper's PINN of 4 × 32 tanh units, with Q′(0) = 0 added, which fixes the translation that it leaves free."""
    os.environ["DDE_BACKEND"] = "pytorch"
    import deepxde as dde

    dde.config.set_default_float("float64")
    dde.config.set_random_seed(0)
    dde.optimizers.set_LBFGS_options(maxcor=100, ftol=0, gtol=1e-12, maxiter=2000)
    interval = dde.geometry.Interval(0, equation.length)

    def at_origin(x, on_boundary):
        return on_boundary and x[0] < 1

    conditions = [
        dde.icbc.DirichletBC(
            interval, lambda x: equation.exact_peak * (x < 1), lambda _, on_boundary: on_boundary
        ),
        dde.icbc.NeumannBC(interval, lambda x: 0 * x, at_origin),
    ]
    data = dde.data.PDE(
        interval, lambda x, q: dde.grad.hessian(q, x) - q + q**equation.power, conditions, 512, num_boundary=2
    )
    model = dde.Model(data, dde.nn.FNN([1, 32, 32, 32, 32, 1], "tanh", "Glorot normal"))
    x, trace, total = np.linspace(0, equation.length, 4096), [], 0.0
    model.compile("adam", lr=1e-3)
    for iterations in (100, 900, 1500, None):
        if iterations is None:
            model.compile("L-BFGS")
        total += timed(model.train, iterations=iterations, verbose=0)[0]
        trace.append((total, np.abs(model.predict(x[:, None])[:, 0] - equation.exact(x)).max()))
    return trace


def report(axes, title, traces):
    """The first method is ours, and the ratios are to it."""
    our_seconds, our_error = next(iter(traces.values()))[-1]
    print(f"{'method':14}{'seconds':>9}{'error':>10}{'time ratio':>12}{'error ratio':>13}")
    for method, trace in traces.items():
        seconds, error = trace[-1]
        print(
            f"{method:14}{seconds:9.3f}{error:10.1e}{seconds / our_seconds:12.3g}{error / our_error:13.2g}",
            flush=True,
        )
        axes.loglog(*np.transpose(trace), "o-", label=method)
    axes.set(xlabel="CPU seconds", ylabel="error of the profile", title=title)
    axes.legend()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("out/published.png"))
    parser.add_argument("--without-deepxde", action="store_true")
    options = parser.parse_args()
    for warmed in ("ritz", "shooting", "petviashvili"):  # imports
        hybrid.solve(hybrid.Problem(dim=1, q=7, mass=1.5), method=warmed)
    figure = Figure(figsize=(13, 4), layout="constrained")
    free, bump, line = figure.subplots(1, 3, sharey=True)
    report(free, "free cubic, N = 3", in_space("free cubic"))
    report(bump, "bump, N = 3", in_space("bump"))
    report(line, f"soliton, power {POWER}", on_the_line(not options.without_deepxde))
    options.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out, dpi=120)
    print(f"\nThe plot is {options.out}.")
