"""Form compilation through a cache that a killed compiler cannot block."""

import atexit
import os
from contextlib import ExitStack
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import ufl
from cffi import VerificationError
from dolfinx import fem
from ffcx.options import FFCX_DEFAULT_OPTIONS

from hybrid.errors import InputError
from hybrid.process.files import require_writable, scratch_folder, writing
from hybrid.process.locks import lock
from hybrid.process.parallel import Ranks

_PARTS = (".c", ".c.cached", EXTENSION_SUFFIXES[0])  # of a compiled form
# Given in full, since an ffcx_options.json of the user's would otherwise set them.
_FFCX = {name: option[1] for name, option in FFCX_DEFAULT_OPTIONS.items()}


def compiled(form: ufl.Form) -> fem.Form:
    """`dolfinx.fem.form`, called by all ranks together. Every form of the package is compiled here."""
    ranks = Ranks(form.ufl_domain().ufl_cargo().comm)
    with ExitStack() as held:
        folder = ranks.on_first(lambda: _claim_cache(held))
        try:
            jit = {"cache_dir": folder, "cffi_extra_compile_args": ["-O3", "-g0"]}
            return fem.form(form, form_compiler_options=dict(_FFCX), jit_options=jit)
        except (OSError, ImportError, VerificationError, RuntimeError) as error:
            # Under MPI, a RuntimeError about the JIT stands for the others.
            if isinstance(error, RuntimeError) and "JIT" not in str(error):
                raise
            raise InputError(
                f"The finite-element forms cannot be compiled: {str(error).rstrip('.')}. Check that gcc runs, and "
                f"the free space in the temporary folder and in the cache {folder}, which may be deleted.",
                "missing-package",
            ) from error


def _claim_cache(held: ExitStack) -> Path:
    # FFCx takes a source file without its ".cached" mark for a running compiler. Our own lock ends with
    # its holder, so whoever holds it knows that an incomplete form is a leftover.
    folder = _cache_folder()
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        held.enter_context(lock(folder / "lock"))
        names = {file.name for file in folder.glob("libffcx_*")}
        for name in names:
            if not names.issuperset(name.partition(".")[0] + part for part in _PARTS):
                (folder / name).unlink(missing_ok=True)
    return folder


@cache
def _cache_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hybrid" / "forms"
    try:
        require_writable(folder)
    except InputError:  # a container's home is read-only
        until_exit = ExitStack()
        atexit.register(until_exit.close)
        return until_exit.enter_context(scratch_folder())
    return folder
