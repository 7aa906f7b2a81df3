"""`hybrid soliton`."""

from typing import Annotated, Any

from cyclopts import Parameter

from hybrid.cli.options import JsonFlag, Number
from hybrid.cli.output import Outcome, Section
from hybrid.errors import InputError
from hybrid.papers.soliton.choices import ActivationName, OptimiserName, Preset, SolitonMethod
from hybrid.process.parallel import world


def soliton(
    *,
    power: Number = None,
    b: Number = 1,
    gamma: Number = 1,
    method: SolitonMethod = "auto",
    preset: Preset | None = None,
    optimiser: Annotated[OptimiserName | None, Parameter(alias="--optimizer")] = None,
    activation: ActivationName | None = None,
    depth: Number = None,
    width: Number = None,
    frequencies: Number = None,
    points: Number = None,
    adam_steps: Number = None,
    refinement_steps: Number = None,
    seed: Number = 0,
    as_json: JsonFlag = False,
) -> Outcome:
    """Find the soliton of Q″ = bQ − γQ^power on the line, and its error against the closed form.

    Args:
        power: Any real number above 1.
        b: Positive; 1 unless given.
        gamma: Positive; 1 unless given.
        method: auto, our neural solver, unless given. The others are those of "Soliton Profiles in 1D".
        preset: The published configuration, which a published method also takes unless told otherwise.
        optimiser: gn is Gauss–Newton with Levenberg–Marquardt damping.
        activation: Of the hidden layers.
        depth: The number of hidden layers.
        width: The units in each.
        frequencies: The number of Fourier features, or 0 for none.
        points: Of collocation or quadrature.
        adam_steps: Of Adam.
        refinement_steps: Of L-BFGS or Gauss–Newton.
        seed: Of the first weights and the collocation points; 0 unless given.
    """
    keywords = {name: value for name, value in locals().items() if name != "as_json"}
    if power is None:
        raise InputError("The power is missing. The cubic equation has --power 3.")

    def work() -> dict[str, Any]:
        from hybrid.soliton import solve_soliton

        return solve_soliton(**keywords).figures()

    figures = world().on_first(work)
    rows = [
        ("equation", "Q″ = {b:.12g} Q − {gamma:.12g} Q^{power:.12g}".format(**figures)),
        ("peak", f"{figures['peak']:.12g}"),
        ("objective", f"{figures['objective']:.10g}"),
        ("error", "{error_max:.1e} (largest, absolute), {error_l2:.1e} (relative, in L²)".format(**figures)),
    ]
    return Outcome(figures, [Section(f"Soliton ({method}, {figures['seconds']:.2f} s)", rows)], as_json)
