"""The command line and users' scripts under a real mpirun."""

import json
import os
import sys
from pathlib import Path

import pytest
from launching import mpirun
from PIL import Image
from references import ROWS, energy_error

import hybrid

DEMO = Path(__file__).parents[2] / "demos/two_wells.toml"

# A command that fails on the second rank, while the first waits for it.
FAILING_SCRIPT = """
import os, signal, sys, hybrid
from hybrid.process.parallel import world
from hybrid.cli import main
from hybrid.cli.app import app

ranks, sys.argv[1:] = world(), ["fail"]
signal.signal(signal.SIGINT, signal.SIG_DFL)

@app.command
def fail():
    with ranks.failing_together(patience=0.2):
        if ranks.rank == 1:
            {fault}
        ranks.gather(None)

{call}
"""


def test_the_main_command_on_two_ranks_agrees_with_one(cli, tmp_path):
    command = ("solve", DEMO, "--accuracy", "low", "--json")
    result = mpirun(2, "hybrid", *command, "--verify", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    two, one = json.loads(result.stdout), cli(*command).json
    assert energy_error(hybrid.load(tmp_path), ROWS["two wells"]["energy"]) < 1e-5
    for name in ("energy", "multiplier", "peak", "center"):
        assert two[name] == pytest.approx(one[name], abs=1e-6)
    verification = two["verification"]
    assert verification["ranks"] == 2
    assert 0 < verification["residual_lower"] <= verification["residual_upper"]
    assert verification["error_l2"] < 1e-3
    assert json.loads((tmp_path / "report.json").read_text()) == two
    assert len(Image.open(tmp_path / "solution.png").getcolors(10**6)) > 500
    assert result.stderr.count("Solving on 2 rank(s)") == 1


def test_finite_elements_solve_and_verify_with_a_rank_that_has_no_cells():
    line = ("--dim", 1, "--q", 4, "--multiplier", -1)
    result = mpirun(2, "hybrid", "solve", *line, "--method", "fem", "--verify", "--json", timeout=120)
    assert result.returncode == 0, result.stderr
    figures = json.loads(result.stdout)
    assert figures["diagnostics"]["cells"] < 100  # so few stay on the first rank
    assert figures["energy"] == pytest.approx(-2 / 3, rel=1e-8)
    assert [figures["verification"][name] for name in ("ranks", "morse_index", "stable")] == [2, 1, True]


def test_bad_input_is_reported_by_one_rank():
    result = mpirun(2, "hybrid", "solve", "--q", 7, "--mass", 1, timeout=60)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize(
    ("fault", "call", "status", "message"),
    [
        ("1 / 0", "fail()", 1, "ZeroDivisionError"),
        ("1 / 0", "main()", 1, "ZeroDivisionError"),
        ("raise hybrid.NotConverged('alone', 'diverged')", "main()", 3, "rank 1: alone [cause: diverged]"),
        ("os.kill(os.getpid(), signal.SIGINT)", "main()", 130, "Interrupted"),
        ("os.kill(os.getpid(), signal.SIGTERM)", "main()", 143, "Interrupted"),
    ],
)
def test_a_fault_on_one_rank_ends_all(fault, call, status, message):
    result = mpirun(2, sys.executable, "-c", FAILING_SCRIPT.format(fault=fault, call=call), timeout=60)
    assert result.returncode == status
    assert message in result.stderr


SHARING_SCRIPT = """
import os, sys
del os.environ["OMP_NUM_THREADS"], os.environ["MKL_NUM_THREADS"]
import hybrid, threadpoolctl, torch
from hybrid.process.parallel import world
from mpi4py import MPI

ranks, before = world(), torch.get_num_threads()
with ranks.sharing_cores():
    pools = threadpoolctl.threadpool_info()
    threads = max([torch.get_num_threads(), *(pool["num_threads"] for pool in pools)])
assert threads == max(1, int(sys.argv[2]) // 2) and torch.get_num_threads() == before

mine = hybrid.Problem(dim=1, q=4, multiplier=-1 - ranks.rank)
try:
    hybrid.solve(mine, method="shooting")
except hybrid.InputError as error:
    print(error, flush=True)
hybrid.solve(mine, method="shooting", comm=MPI.COMM_SELF).save(f"{sys.argv[1]}/{ranks.rank}")

shared = hybrid.solve(hybrid.Problem(dim=1, q=4, mass=2), method="shooting")
shared.save(f"{sys.argv[1]}/shared")
assert hybrid.load(f"{sys.argv[1]}/shared").figures() == shared.figures()
"""


def test_a_script_shares_cores_solves_and_folders(tmp_path):
    result = mpirun(
        2, sys.executable, "-c", SHARING_SCRIPT, tmp_path, len(os.sched_getaffinity(0)), timeout=120
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("different problems") == 2
    assert [hybrid.load(tmp_path / rank).multiplier for rank in "01"] == [-1, -2]


@pytest.mark.filterwarnings("ignore:suspicious MPI")
@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_a_launcher_of_separate_jobs_is_refused(cli, monkeypatch, variable):
    monkeypatch.setenv(variable, "4")
    result = cli("solve", DEMO)
    assert result.status == 2 and "started 4 processes" in result.err
