"""A trained surrogate, and its folder. That follows the rules of a solution's, in a format of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike

from hybrid.errors import InputError
from hybrid.storage import REPORT
from hybrid.storage.folder import Folder
from hybrid.storage.record import FORMAT_VERSION, Record, checksum, digest, package_versions
from hybrid.storage.results import Location, opened_folder
from hybrid.surrogate.family import Family
from hybrid.surrogate.operator import Operator
from hybrid.surrogate.pairs import another_family
from hybrid.surrogate.prediction import Predictions

FORMAT = "hybrid-surrogate"
FIGURE = "report.png"


@dataclass(frozen=True, eq=False)
class Surrogate:
    operator: Operator = field(repr=False)
    report: Mapping[str, Any]  # what training found on instances that it never saw
    unseen: Mapping[str, np.ndarray] = field(repr=False)  # those instances, and their errors one by one

    @property
    def family(self) -> Family:
        return self.operator.family

    def predict(self, /, **values: ArrayLike) -> Predictions:
        """Takes a number or an array for each range, by its name. Values outside the ranges are refused."""
        return Predictions.of(
            self.operator, self.family.instances(values), self.report["residual_weighted"]["worst"]
        )


def load_surrogate(path: Location) -> Surrogate:
    """The surrogate that training has left in a folder."""
    with opened_folder(path, "read") as opened:
        folder = _Folder(opened.path)
        if not folder.holds_result() or folder.record()["format"] != FORMAT:
            unfinished = (folder.path / "pairs").is_dir()
            remedy = (
                "Run the training again: it resumes" if unfinished else "`hybrid surrogate train` writes one"
            )
            raise InputError(f"{folder.path} holds no trained surrogate. {remedy}.")
        record, block = folder.read()
    arrays = safetensors.numpy.load(block)
    unseen = {name.removeprefix("unseen."): x for name, x in arrays.items() if name.startswith("unseen.")}
    return Surrogate(Operator.from_arrays(_family(record), arrays), record["report"], unseen)


def require_room(path: Location, family: Family, overwrite: bool) -> Path:
    """Refuse now what `save` would refuse after the training."""
    with opened_folder(path, "write") as opened:
        folder = _Folder(opened.path)
        folder.require_writable()
        folder.require_free((REPORT, FIGURE))
        if folder.holds_result() and not overwrite:
            record = folder.record()
            if record["format"] != FORMAT or _family(record).description() != family.description():
                raise another_family(folder.path)
    return folder.path


def save(surrogate: Surrogate, path: Path, overwrite: bool) -> None:
    arrays = surrogate.operator.to_arrays() | {f"unseen.{name}": x for name, x in surrogate.unseen.items()}
    block = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
    name = f"profile-{digest(block)[:16]}.safetensors"
    keys = surrogate.family.description()
    record = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "settings": keys.pop("solver"),
        "problem": keys,
        "report": surrogate.report,
        "profile": {"kind": "surrogate", "file": name, "sha256": digest(block)},
        "versions": package_versions(),
    }
    with opened_folder(path, "write") as folder, folder.locked():
        require_room(path, surrogate.family, overwrite)
        folder.commit(record | {"checksum": checksum(record), "attachments": {}}, {name: block})


def attach(surrogate: Surrogate, path: Location, files: Mapping[str, bytes]) -> None:
    """Add files that describe the saved surrogate. They are removed when it is replaced."""
    with opened_folder(path, "write") as folder, folder.locked():
        record = folder.record()
        if record.get("report") != surrogate.report:
            raise InputError(
                f"Another run has replaced the surrogate in {path}. Give each run its own folder."
            )
        folder.require_free(files)
        listed = folder.attachments() | {name: digest(data) for name, data in files.items()}
        folder.commit(record | {"attachments": listed}, files)


def _family(record: Record) -> Family:
    return Family(**record["problem"], solver=record["settings"])


class _Folder(Folder):
    def _damaged(self, cause: str) -> InputError:
        return InputError(
            f"The surrogate in {self.path} is damaged: {cause}. Restore it, or train again with --overwrite, "
            "which keeps the pairs."
        )
