"""Form compilation through a cache that a killed compiler cannot block."""

import atexit
import os
import shutil
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import ufl
from dolfinx import fem
from filelock import FileLock

from hybrid.parallel import Ranks


def compiled(form: ufl.Form) -> fem.Form:
    """`dolfinx.fem.form`, called by all ranks together. Every form of the package is compiled here."""
    ranks = Ranks(form.ufl_domain().ufl_cargo().comm)
    with ExitStack() as held:
        folder = ranks.on_first(lambda: _claim_cache(held))
        return fem.form(form, jit_options={"cache_dir": folder, "cffi_extra_compile_args": ["-O3", "-g0"]})


def _claim_cache(held: ExitStack) -> Path:
    # FFCx takes a source file without its ".cached" mark for a running compiler. The operating system frees
    # our own lock when its holder dies, so whoever holds it knows that such a file is a leftover.
    folder = _cache_folder()
    held.enter_context(FileLock(folder / "lock"))
    for source in folder.glob("*.c"):
        if not source.with_suffix(".c.cached").exists():
            source.unlink()
    return folder


@cache
def _cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hybrid" / "forms"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # a container's home is read-only
        folder = Path(tempfile.mkdtemp(prefix="hybrid-forms-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
