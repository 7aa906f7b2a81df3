"""The files of a result, in a folder that may also hold the user's own.

A result changes in one step, when its manifest is renamed into place. The arrays are named after their
content, so the old manifest's stay valid until then. Attachments, such as the report, are listed in the
manifest with their checksums: a file that does not match that list is the user's, and is never touched.
"""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hybrid.errors import InputError
from hybrid.storage.record import FORMAT, FORMAT_VERSION, Record, checksum, digest

MANIFEST = "solution.json"
REPORT = "report.json"
PICTURE = "solution.png"

_LOCK = ".hybrid.lock"
_STAGING = ".hybrid-staging"
_ARRAYS = re.compile(r"profile-[0-9a-f]{16}\.safetensors")


@dataclass(frozen=True)
class Folder:
    path: Path

    def record(self) -> Record:
        """The manifest, if it is whole and of a format that this version reads."""
        if not self.holds_result():
            cause = "holds no saved solution" if self.path.is_dir() else "is not a folder"
            raise InputError(f"{self.path} {cause}. Give a folder that `hybrid solve --out` has written.")
        record = self._manifest() or {}
        version = record.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} is saved in format version {version}, which is newer than this hybrid's "
                f"{FORMAT_VERSION}. Upgrade hybrid."
            )
        if record.get("checksum") != checksum(record):
            raise self._damaged(f"{MANIFEST} is truncated or was edited")
        return record

    def read(self) -> tuple[Record, bytes]:
        """The manifest and its arrays. Takes no lock, so that a read-only folder serves."""
        record = self.record()
        name = Path(record["profile"]["file"]).name
        try:
            block = (self.path / name).read_bytes()
        except FileNotFoundError:
            if self.record() != record:  # another process has just replaced the result
                return self.read()
            raise self._damaged(f"{name} is missing") from None
        if digest(block) != record["profile"]["sha256"]:
            raise self._damaged(f"{name} is truncated or was edited")
        return record, block

    def holds_result(self) -> bool:
        """Whether the manifest is one of ours, whole or not."""
        if not (self.path / MANIFEST).is_file():
            return False
        return (self._manifest() or {}).get("format") == FORMAT or bool(self._array_files())

    def attachments(self) -> dict[str, str]:
        """The checksums of the attachments that are still as they were written."""
        if not self.holds_result():
            return {}
        manifest = self._manifest()
        listed = (manifest or {}).get("attachments")
        listed = listed if isinstance(listed, dict) else {}
        # An unreadable manifest has lost its list: the two files of every solve then count as ours.
        names = listed if manifest else (REPORT, PICTURE)
        present = [file for file in self.path.iterdir() if file.name in names and file.is_file()]
        found = {file.name: digest(file.read_bytes()) for file in present}
        return {name: sha256 for name, sha256 in found.items() if listed.get(name, sha256) == sha256}

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse to write where a user's file, or a user's edit of one of ours, would be lost."""
        ours = [*self.attachments(), MANIFEST] if self.holds_result() else []
        for name in (MANIFEST, *names):
            if name not in ours and os.path.lexists(self.path / name):
                raise InputError(
                    f"{self.path / name} is your own file, or was changed after hybrid wrote it, and is "
                    "never replaced. Move it away, or choose another folder."
                )

    def require_writable(self) -> None:
        """Try the nearest folder that exists, and leave nothing behind."""
        path = Path(os.path.realpath(self.path))
        nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, not a folder. Choose another place for the result.")
        if any(len(os.fsencode(part)) > os.pathconf(nearest, "PC_NAME_MAX") for part in path.parts):
            raise InputError(f"The name of {self.path} is too long for its file system. Shorten it.")
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(bytes(4096))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder, and keep other writers out. The system frees the lock of a killed process."""
        from filelock import FileLock  # slow to import

        Path(os.path.realpath(self.path)).mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / _LOCK):
            yield

    def commit(self, record: Record, files: Mapping[str, bytes]) -> None:
        """Make `record` the manifest and add `files`, under the lock, once all of it is on disk."""
        staging, arrays = self.path / _STAGING, record["profile"]["file"]
        kept = record["attachments"].keys() - files.keys()
        stale = self.attachments().keys() - kept
        text = json.dumps(record, indent=2, allow_nan=False) + "\n"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            for name, data in {**files, MANIFEST: text.encode()}.items():
                _write_through(staging / name, data)
            if arrays in files:
                (staging / arrays).replace(self.path / arrays)
            for name in stale:
                (self.path / name).unlink()
            (staging / MANIFEST).replace(self.path / MANIFEST)
            for name in files.keys() - {arrays}:
                (staging / name).replace(self.path / name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        for file in self._array_files():
            if file.name != arrays:
                file.unlink()

    def _manifest(self) -> Record | None:
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
        except (ValueError, RecursionError):
            return None
        return manifest if isinstance(manifest, dict) else None

    def _array_files(self) -> list[Path]:
        return [file for file in self.path.iterdir() if _ARRAYS.fullmatch(file.name)]

    def _damaged(self, cause: str) -> InputError:
        return InputError(
            f"The result in {self.path} is damaged: {cause}. Restore it, or solve again with --overwrite."
        )


def _write_through(file: Path, data: bytes) -> None:
    with file.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
