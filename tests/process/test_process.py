"""The process is the user's: hybrid changes none of its state, and depends on none."""

import json
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from launching import finished

import hybrid
from hybrid.process.state import without_warnings

SCRIPT = """
import ctypes, faulthandler, json, logging, os, signal, sys, warnings
import numpy as np

def state():
    handlers = {}
    for number in signal.valid_signals():
        action = (ctypes.c_void_p * 32)()
        ctypes.CDLL(None).sigaction(number, None, action)
        handlers[number] = action[0]
    mine = {name: text for name, text in os.environ.items() if name.startswith(("PETSC", "UCX", "MPIR"))}
    return handlers, list(warnings.filters), np.geterr(), mine, sys.excepthook, list(logging.root.handlers)

caught = []
for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE, signal.SIGQUIT):
    signal.signal(number, lambda number, _: caught.append(number))
faulthandler.enable()  # handlers in C
if "strict" in sys.argv:
    np.seterr(all="raise")
    warnings.simplefilter("error")
before = state()

import hybrid
trap = hybrid.Problem(dim=2, q=3, mass=2, potential="x^2 + 4 * y^2")
solution = hybrid.solve(trap, method="fem", accuracy="low")
report = hybrid.verify(solution, accuracy="low")
line = hybrid.solve(hybrid.Problem(dim=1, q=4, mass=2))
curve = hybrid.branch(line.problem, mass_range=(1, 2), points=2, method="shooting")

assert state() == before, [(old, new) for old, new in zip(before, state()) if old != new]
os.kill(os.getpid(), signal.SIGHUP)
assert caught == [signal.SIGHUP]
with warnings.catch_warnings(action="ignore"):
    from petsc4py import PETSc
numbers = [line.energy, solution.energy, report.residual_lower, report.residual_upper, report.morse_index]
print(json.dumps([numbers, curve.points[0].stable, PETSc.Options().getAll()]))
"""
OPTIONS = {"mat_type": "dense", "mat_mumps_icntl_7": "0", "hybrid_pc_type": "none", "snes_view": None}


def test_handlers_filters_and_options_are_kept_and_change_no_result(tmp_path):
    plain = finished(sys.executable, "-c", SCRIPT, cwd=tmp_path, timeout=300)
    assert (plain.returncode, plain.stderr) == (0, "")

    (tmp_path / ".petscrc").write_text("-vec_view\n")
    (tmp_path / "ffcx_options.json").write_text('{"table_atol": 0.1, "table_rtol": 0.1}')
    words = " ".join(f"-{name} {value or ''}" for name, value in OPTIONS.items())
    variables = {"PETSC_OPTIONS": f"{words} -fp_trap"}
    command = (sys.executable, "-c", SCRIPT, "strict", "-help", "-options_file", "none")
    strict = finished(*command, cwd=tmp_path, variables=variables, timeout=300)
    assert (strict.returncode, strict.stderr) == (0, "")

    numbers, stable, options = json.loads(strict.stdout.splitlines()[0])  # PETSc then lists unused ones
    assert numbers[0] == pytest.approx(-2 / 3) and stable
    assert numbers == pytest.approx(json.loads(plain.stdout)[0], rel=1e-9)
    assert options == OPTIONS | {"vec_view": None}  # for the user's own PETSc


def test_threads_that_overlap_leave_the_filters_as_they_were():
    before, first, second = list(warnings.filters), without_warnings(), without_warnings()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert other.submit(lambda: np.float64(1) / 0).result() == np.inf
        other.submit(second.__exit__, None, None, None).result()
    assert warnings.filters == before


@pytest.mark.parametrize("given", ["--q=2.001 --multiplier=-100", "--q=2.0005 --multiplier=-9 --method=fem"])
def test_a_failing_run_prints_no_warning(given):
    result = finished("hybrid", "solve", "--dim=1", *given.split())  # the height overflows
    assert result.returncode in (2, 3) and "Warning" not in result.stderr


SOLVE = "hybrid solve --dim=1 --q=4 --mass=2 --method=shooting --json"


@pytest.mark.parametrize(
    "command", ["hybrid --version", "hybrid --help", SOLVE, SOLVE.removesuffix("--json")]
)
def test_a_closed_standard_output_is_one_message(command):
    result = finished("sh", "-c", f"{command} >&-")
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("Error: Standard output is closed")


def test_a_closed_standard_error_and_input_do_no_harm():
    result = finished("sh", "-c", f"{SOLVE} --verify 2>&- <&-")
    assert result.returncode == 0 and json.loads(result.stdout)["multiplier"] == pytest.approx(-1)
    result = finished("sh", "-c", "hybrid solve 2>&-")
    assert (result.returncode, result.stdout) == (2, "")


def test_with_every_stream_closed_the_result_is_still_saved(tmp_path):
    assert finished("sh", "-c", f"{SOLVE} --out {tmp_path} >&- 2>&- <&-").returncode == 2
    assert hybrid.load(tmp_path).multiplier == pytest.approx(-1)


def test_a_reader_that_has_left_causes_no_traceback():
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([*SOLVE.split(), "--verify"], stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert result.returncode != 0 and b"Traceback" not in result.stderr
