"""`hybrid surrogate train` and `hybrid surrogate predict`."""

import dataclasses
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from hybrid import api
from hybrid.cli import summary
from hybrid.cli.delivery import picture_saved, require_destination, write_files
from hybrid.cli.options import JsonFlag, Number, ProblemOptions, SolverOptions
from hybrid.cli.output import Outcome, Section, json_text
from hybrid.cli.solve import solve
from hybrid.errors import HybridError, InputError, NotConverged
from hybrid.files import located
from hybrid.parallel import world
from hybrid.problem.expression import names_in

if TYPE_CHECKING:
    from hybrid.surrogate import Prediction, Predictions, Surrogate

_log = logging.getLogger(__name__)

_ERRORS = {"sobolev": "u in W^{1,p}", "multiplier": "multiplier", "mass": "mass", "energy": "energy"}

commands = App(
    name="surrogate",
    version_flags=(),
    sort_key=3,
    help="Learn the solution map of a radial family, and predict from it.",
)


@commands.command(sort_key=0)
def train(
    file: Path,
    /,
    *,
    out: Path,
    pairs: Number = None,
    unseen: Number = None,
    data_only: bool = False,
    overwrite: bool = False,
    as_json: JsonFlag = False,
) -> Outcome:
    """Solve members of a family, learn the map between them, and judge it on others.

    Args:
        file: A problem file in which the mass or the multiplier, q and any parameter may be a range.
        out: The folder for the solved pairs, the surrogate, its report and its figure. A second run resumes.
        pairs: How many instances to learn from; 24(d² + 1) for d ranges unless given.
        unseen: How many more to judge on; a quarter as many, and at least 32, unless given.
        data_only: Leave out the mass, Pohozaev and residual terms.
        overwrite: Replace the work of another family in that folder. Your own files always stay.
    """
    from hybrid.storage import REPORT
    from hybrid.surrogate import train_surrogate
    from hybrid.surrogate.surrogate import FIGURE, attach
    from hybrid.view.surrogate import report

    counts: dict[str, Any] = {"pairs": pairs, "unseen": unseen}
    trained = train_surrogate(file, out, **counts, physics=not data_only, overwrite=overwrite)
    world().on_first(lambda: attach(trained, out, {REPORT: json_text(trained.report).encode()}))
    drawn = picture_saved(lambda: attach(trained, out, {FIGURE: report(trained)}))
    ranges = [(each.name, f"{each.low:.12g} to {each.high:.12g}") for each in trained.family.ranges]
    title = f"Surrogate ({trained.report['pairs']} pairs, {trained.report['seconds']:.0f} s)"
    sections = [
        Section(title, ranges),
        _accuracy(trained),
        Section(f"Saved in {out}, with {REPORT}" + f" and {FIGURE}" * drawn),
    ]
    return Outcome(trained.report, sections, as_json)


@commands.command(sort_key=1)
def predict(
    folder: Path,
    table: Annotated[Path | None, Parameter(name="--csv")] = None,
    *,
    mass: Number = None,
    multiplier: Number = None,
    q: Number = None,
    param: tuple[str, ...] = (),
    verify: bool = False,
    polish: bool = False,
    out: Path | None = None,
    overwrite: bool = False,
    as_json: JsonFlag = False,
) -> Outcome:
    """Predict for one set of values, or for each row of a CSV file. A prediction is not a solved state.

    Args:
        folder: What `hybrid surrogate train` wrote.
        table: A CSV file whose header names the ranges. Options give those that it lacks.
        mass: The norm ‖u‖_p.
        multiplier: λ, for a family that gives it.
        q: The exponent of the nonlinearity.
        param: NAME=VALUE for a parameter of the potential. Repeat it for each.
        verify: Judge one prediction, or its polished solution, by finite elements.
        polish: Solve the problem, starting from one prediction.
        out: A .csv file for the predictions; with --polish, the folder for the solution.
        overwrite: Replace what is under --out.
    """
    from hybrid.surrogate import load_surrogate
    from hybrid.surrogate.table import Table, csv_bytes, read_table

    if table and (verify or polish):
        raise InputError(
            "--verify and --polish take one set of values, not a CSV file. Give that row as options."
        )
    if out:
        _require_fitting_out(out, folder, table, polish)
        require_destination(out if polish else out.parent)
    values = ProblemOptions(mass=mass, multiplier=multiplier, q=q, param=param).changes()
    for name in values["parameters"].keys() & {"mass", "multiplier", "q"} & values.keys():
        raise InputError(f"{name} is given twice, by --{name} and by --param. Give it once.")
    values = values.pop("parameters") | values
    with world().jointly():
        trained = load_surrogate(folder)
        rows = read_table(table, trained.family, list(values)) if table else Table({}, {})
        predictions = trained.predict(**rows.values | values)
        if verify:
            api.require_finite_elements()
    if polish:
        return solve(
            **_as_options(predictions[0], trained),
            verify=verify,
            out=out,
            overwrite=overwrite,
            as_json=as_json,
        )

    if rows.notes:
        _log.info("Copied as text, and not used in predicting: %s", ", ".join(map(repr, rows.notes)))
    columns = _beside(rows.notes, predictions.columns())
    if table:
        listed = zip(*columns.values(), strict=True) if as_json else ()
        figures: dict[str, Any] = {"predictions": [dict(zip(columns, row, strict=True)) for row in listed]}
        sections = [
            Section(
                f"{len(predictions):,} prediction(s), not solved states", (), () if out else _lines(columns)
            )
        ]
    else:
        figures, sections = predictions[0].figures(), _described(predictions[0])
    sections.append(_accuracy(trained))
    if out:
        world().on_first(lambda: write_files(out.parent, {out.name: csv_bytes(columns)}, overwrite))
        sections.append(Section("Written", sentences=[str(out)]))
    if verify:
        verification = api.verify(predictions[0])
        figures["verification"] = verification.figures()
        sections.append(summary.of_verification(verification))
    return Outcome(figures, sections, as_json, _doubt(predictions))


def _require_fitting_out(out: Path, folder: Path, table: Path | None, polish: bool) -> None:
    """Not even --overwrite replaces what the command reads."""
    from hybrid.storage.folder import MANIFEST

    is_table = out.suffix.lower() == ".csv"
    if polish and is_table:
        raise InputError("--polish saves a solution, not a table. Give --out a folder.")
    if not polish and not is_table:
        raise InputError("A prediction is not saved as a solution. Give --out a .csv file, or add --polish.")
    for source in (table, folder.parent if folder.name == MANIFEST else folder):
        with suppress(OSError):
            if source and located(out).samefile(located(source)):
                raise InputError(
                    f"--out would replace {source}, which this command reads. Choose another --out."
                )


def _beside(notes: Mapping[str, list[str]], predicted: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """The user's columns and then ours. One with a name of ours becomes "given NAME"."""
    columns: dict[str, list[Any]] = {}
    for name, column in notes.items():
        title = name
        while title in predicted or title in columns or (title != name and title in notes):
            title = f"given {title}"
        columns[title] = column
    return {**columns, **predicted}


def _as_options(prediction: "Prediction", trained: "Surrogate") -> dict[str, Any]:
    """What `hybrid solve` needs to start from the prediction."""
    keys = prediction.problem.description()
    param = tuple(
        f"{name}={value!r}"
        for name, value in keys.pop("parameters").items()
        if name in names_in(keys["potential"])
    )
    settings = trained.family.settings
    recipe = tuple(f"{name}={value}" for name, value in (settings.recipe or {}).items())
    solver = dataclasses.replace(SolverOptions(**vars(settings)), recipe=recipe)
    return {"problem": ProblemOptions(**keys, param=param), "solver": solver, "start": prediction}


def _described(prediction: "Prediction") -> list[Section]:
    rows = [(name, f"{getattr(prediction, name):.7g}") for name in ("energy", "multiplier", "mass", "peak")]
    checks = [(name.replace("_", " "), f"{value:.3g}") for name, value in prediction.diagnostics.items()]
    title = "Prediction (not a solved state: --polish solves from it)"
    return [summary.of_problem(prediction), Section(title, rows), Section("Diagnostics", checks)]


def _accuracy(trained: "Surrogate") -> Section:
    errors = {label: trained.report.get(f"error_{name}") for name, label in _ERRORS.items()}
    rows = [(label, f"median {x['median']:.1e}, worst {x['worst']:.1e}") for label, x in errors.items() if x]
    return Section(f"Relative errors on {trained.report['unseen']} instances that training never saw", rows)


def _lines(columns: Mapping[str, list[Any]]) -> list[str]:
    """An aligned table, with one of the diagnostics."""
    hidden = ("mass_defect", "multiplier_gap", "pohozaev_defect", "residual_strong")
    cells = [
        [" ".join(x.split()) if isinstance(x, str) else f"{x:.7g}" for x in (name, *column)]
        for name, column in columns.items()
        if name not in hidden
    ]
    widths = [max(map(len, column)) for column in cells]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*cells, strict=True)]


def _doubt(predictions: "Predictions") -> HybridError | None:
    if not predictions.doubtful.any():
        return None
    first = predictions.operator.family.label(predictions.instances[predictions.doubtful][0])
    return NotConverged(
        f"{predictions.doubtful.sum()} prediction(s) are doubtful, the first at {first}: the residual is far above "
        "any that training met. Use --polish there, or train with more --pairs."
    )
