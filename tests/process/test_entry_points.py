"""The lesser ways into the package leave the process alone as `solve` and `verify` do."""

import pickle
import sys
from pathlib import Path

import pytest
from launching import finished, mpirun

import hybrid

ON_ONE_RANK = """
import pickle
from mpi4py import MPI
import hybrid

if MPI.COMM_WORLD.rank == 1:
    {call}
MPI.COMM_WORLD.Barrier()
"""


@pytest.mark.parametrize(
    "call",
    [
        "from hybrid.fem.spectrum import spectrum; assert spectrum(hybrid.load('.')).morse_index == 1",
        "assert pickle.load(open('report', 'rb')).morse_index == 1",
    ],
    ids=["spectrum", "a report from elsewhere"],
)
def test_one_rank_alone_reaches_dolfinx(call, sech_solution, tmp_path):
    sech_solution.save(tmp_path)
    (tmp_path / "report").write_bytes(pickle.dumps(hybrid.verify(sech_solution)))
    script, options = ON_ONE_RANK.format(call=call), {"PETSC_OPTIONS": "-mat_view -eps_view"}
    result = mpirun(2, sys.executable, "-c", script, cwd=tmp_path, variables=options, timeout=90)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


STRICT = """
import sys, warnings
import numpy as np, torch
from pytest import approx

np.seterr(all="raise")
warnings.simplefilter("error")
import hybrid
from hybrid import view

line, far = hybrid.Problem(dim=1, q=4, multiplier=-1), np.array([[1e3], [1e6]])
for method in ("ritz", "shooting", "petviashvili", "fem"):
    solution = hybrid.solve(line, method=method)
    assert solution(far).max() < 1e-9 and abs(solution.gradient(far)).max() < 1e-9
sech = lambda x: 2**0.5 / torch.cosh(x[:, 0])
assert hybrid.compare(hybrid.candidate(line, sech, multiplier=-1), solution).sobolev < 1e-5
assert hybrid.manufacture(sech, dim=1, q=4, multiplier=-1).mass == approx(2)
soliton = hybrid.solve_soliton(3, method="petviashvili")
assert max(soliton.error_max, soliton.error_l2, *soliton([1e3])) < 1e-6
prediction = hybrid.load_surrogate(sys.argv[1]).predict(a=0)[0]
assert prediction.mass == approx(2, rel=1e-3) and prediction(far).max() < 1e-9
assert view.picture(solution) and view.exported(solution, ["vtu"], points=9, radius=1e3)
assert set(np.geterr().values()) == {"raise"} and ("error", None, Warning, None, 0) in warnings.filters
"""


def test_errors_in_place_of_warnings_change_no_result():
    result = finished(
        sys.executable, "-c", STRICT, Path(__file__).parents[1] / "saved_surrogate", timeout=240
    )
    assert (result.returncode, result.stderr) == (0, "")


HANDLERS = """
import os, signal, sys, hybrid
from hybrid import view

signal.signal(signal.SIGHUP, lambda *_: print("caught"))
solution = hybrid.load(sys.argv[1])
view.picture(solution), view.exported(solution, ["vtu", "xdmf"], points=5)
os.kill(os.getpid(), signal.SIGHUP)
"""


def test_pictures_and_exports_leave_the_signal_handlers(shot_well, tmp_path):
    shot_well.save(tmp_path)
    assert finished(sys.executable, "-c", HANDLERS, tmp_path).stdout == "caught\n"
