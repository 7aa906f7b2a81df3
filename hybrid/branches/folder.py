"""A branch on disk: a manifest, two tables, and one saved solution for each point and each fold.

A point counts once the manifest lists it, and the manifest changes in one step, so a kill loses at most the
point in hand. Tables and the picture are listed with their checksums: a file that does not match is the user's.
"""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hybrid import storage
from hybrid.api import Location
from hybrid.branches.result import Branch, Point
from hybrid.branches.span import Span
from hybrid.errors import InputError
from hybrid.problem import Problem, Settings
from hybrid.problem.potential import TorchPotential
from hybrid.solution import Solution
from hybrid.storage.folder import Folder
from hybrid.storage.record import Record, checksum, digest, question

MANIFEST, TABLES, PICTURE = "branch.json", ("branch.csv", "folds.csv"), "branch.png"

_FORMAT = "hybrid-branch-1"
_KINDS = ("points", "folds")
_REMEDY = "Choose another folder, or start afresh with --overwrite (overwrite=True in Python)."


class BranchFolder:
    def __init__(
        self, path: Location, problem: Problem, settings: Settings, span: Span, start: Solution | None
    ) -> None:
        self.path, self.problem = Path(os.path.expanduser(path)), problem  # noqa: PTH111 (as in storage)
        self.question = question(span.posed(problem, span.ends[0]), settings) | {
            "range": {"of": span.parameter, "ends": list(span.ends), "points": span.points}
        }
        if start:  # it chooses the family
            self.question["start"] = [start.mass, start.multiplier, start.energy, *map(float, start.center)]
        self._locked = False

    def holds_branch(self) -> bool:
        return self._manifest().get("format") == _FORMAT

    def require_room(self, overwrite: bool) -> None:
        """Refuse now what would be refused later. Writes nothing."""
        with self._access():
            Folder(self.path).require_writable()
            manifest = self._manifest() if self.holds_branch() else {}
            ours = [MANIFEST, *self._unchanged_files()] if manifest else []
            for name in (MANIFEST, *TABLES, PICTURE):
                if name not in ours and os.path.lexists(self.path / name):
                    raise _users_file(self.path / name)
            for kind in _KINDS:
                if os.path.lexists(self.path / kind) and not (self.path / kind).is_dir():
                    raise _users_file(self.path / kind)
            if overwrite:
                return
            if manifest and manifest.get("checksum") != checksum(manifest):
                raise InputError(f"{self.path / MANIFEST} was edited or is damaged. {_REMEDY}")
            if manifest and manifest["question"] != self.question:
                raise InputError(
                    f"{self.path} holds the branch of another problem, range, start or settings. {_REMEDY}"
                )
            if not manifest and (Folder(self.path).holds_result() or self._results()):
                raise InputError(f"{self.path} holds other results. {_REMEDY}")

    def begin(self, overwrite: bool) -> None:
        """List an empty branch, in place of any earlier result."""
        with self._access():
            self.require_room(overwrite)
            if Folder(self.path).holds_result():
                _remove_solution(Folder(self.path))
            for result in self._results():
                _remove_solution(result)
                (result.path / ".hybrid.lock").unlink(missing_ok=True)
                with suppress(OSError):  # the user's files keep their folder
                    result.path.rmdir()
            self._commit({"points": [], "folds": [], "stride": None, "stopped": None}, {})

    def lock(self, held: ExitStack) -> None:
        """Keep other runs out for as long as `held` lasts."""
        with self._access():
            if not self._locked:
                held.enter_context(Folder(self.path).locked())
                self._locked = True

    def read(self) -> tuple[Branch, float | None]:
        """The saved branch, and the length of its next step."""
        manifest = self._manifest()
        points, folds = (
            [
                (self._loaded(kind, index, entry["energy"]), entry)
                for index, entry in enumerate(manifest[kind])
            ]
            for kind in _KINDS
        )
        judged = (Point(solution, **entry["stability"]) for solution, entry in points)
        return Branch(tuple(judged), tuple(solution for solution, _ in folds)), manifest["stride"]

    def write(self, branch: Branch, stride: float) -> None:
        """Add what the manifest does not yet list."""
        solutions = {"points": [point.solution for point in branch.points], "folds": branch.folds}
        state = {
            "points": [{"energy": point.energy, "stability": point.stability()} for point in branch.points],
            "folds": [{"energy": fold.energy} for fold in branch.folds],
            "stride": stride,
            "stopped": branch.stopped and str(branch.stopped),
        }
        with self._access():
            manifest = self._manifest()
            for kind in _KINDS:
                for index in range(len(manifest[kind]), len(solutions[kind])):
                    solutions[kind][index].save(self._place(kind, index), overwrite=True)
            tables = {name: text.encode() for name, text in zip(TABLES, branch.tables(), strict=True)}
            same = all(manifest[kind] == state[kind] for kind in _KINDS)
            self._commit(state, (self._unchanged_files() if same else {}) | tables)

    def attach_picture(self, picture: bytes) -> None:
        with self._access(), Folder(self.path).locked():
            self.require_room(overwrite=False)
            self._commit(self._manifest(), self._unchanged_files() | {PICTURE: picture})

    def _commit(self, state: Record, files: Mapping[str, bytes]) -> None:
        """Both the old and the new checksums are listed, so that a kill in between disowns no file."""
        old = self._unchanged_files()
        for name in files.keys() - old.keys():
            if os.path.lexists(self.path / name):
                raise _users_file(self.path / name)
        record = {"format": _FORMAT, "question": self.question} | state
        record["checksum"] = checksum(record)
        record["attachments"] = {
            name: [digest(version[name]) for version in (old, files) if name in version]
            for name in sorted({*old, *files})
        }
        self._replace(MANIFEST, (json.dumps(record, indent=1) + "\n").encode())
        for name in old.keys() - files.keys():
            (self.path / name).unlink()
        for name, data in files.items():
            if data != old.get(name):
                self._replace(name, data)

    def _replace(self, name: str, data: bytes) -> None:
        staged = self.path / ".hybrid-partial"
        with staged.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        staged.replace(self.path / name)

    def _manifest(self) -> Record:
        with suppress(OSError, ValueError, RecursionError):
            if isinstance(manifest := json.loads((self.path / MANIFEST).read_bytes()), dict):
                return manifest
        return {}

    def _unchanged_files(self) -> dict[str, bytes]:
        listed = self._manifest().get("attachments")
        names = [name for name in (*TABLES, PICTURE) if isinstance(listed, dict) and name in listed]
        present = {name: (self.path / name).read_bytes() for name in names if (self.path / name).is_file()}
        return {name: data for name, data in present.items() if listed and digest(data) in listed[name]}

    def _place(self, kind: str, index: int) -> Path:
        return self.path / kind / f"{index:04}"

    def _results(self) -> list[Folder]:
        places = (place for kind in _KINDS for place in (self.path / kind).glob("[0-9]" * 4))
        return [Folder(place) for place in places if Folder(place).holds_result()]

    def _loaded(self, kind: str, index: int, energy: float) -> Solution:
        potential, place = self.problem.potential, self._place(kind, index)
        try:
            given = potential.function if isinstance(potential, TorchPotential) else None
            solution = storage.load(place, potential=given)
        except InputError as error:
            raise InputError(f"The branch in {self.path} cannot be resumed. {error} {_REMEDY}") from None
        if solution.energy != energy:
            raise InputError(f"{place} no longer holds the branch's own solution. {_REMEDY}")
        return solution

    @contextmanager
    def _access(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write the folder {self.path}: {error.strerror}. Check its permissions and the free space."
            ) from error


def _remove_solution(folder: Folder) -> None:
    arrays = folder.path.glob(f"profile-{'[0-9a-f]' * 16}.safetensors")
    for name in [*folder.attachments(), *(file.name for file in arrays), "solution.json"]:
        (folder.path / name).unlink()


def _users_file(file: Path) -> InputError:
    return InputError(
        f"{file} is your own file, or was changed after hybrid wrote it, and is never replaced. "
        "Move it away, or choose another folder."
    )
