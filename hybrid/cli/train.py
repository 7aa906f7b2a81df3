"""`hybrid surrogate train`."""

from pathlib import Path
from typing import Any

from hybrid.cli import summary
from hybrid.cli.delivery import picture_saved
from hybrid.cli.options import JsonFlag, Number
from hybrid.cli.output import Outcome, Section, json_text
from hybrid.process.parallel import world
from hybrid.storage import REPORT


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
    """Solve members of a family, learn the map between them, and test it on others.

    Args:
        file: A problem file in which the mass or the multiplier, q and any parameter may be a range.
        out: The folder for the solved pairs, the surrogate, its report and its figure. A second run resumes.
        pairs: How many instances to learn from; 24(d² + 1) for d ranges unless given.
        unseen: How many more to test on; a quarter as many, and at least 32, unless given.
        data_only: Leave out the mass, Pohozaev and residual terms.
        overwrite: Replace the work of another family in that folder. Your own files always stay.
    """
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
        summary.of_surrogate(trained),
        Section(f"Saved in {out}, with {REPORT}" + f" and {FIGURE}" * drawn),
    ]
    return Outcome(trained.report, sections, as_json)
