"""Communicators of the user's own, launchers that do not fit, and ranks in containers."""

import json
import socket
import sys
from pathlib import Path

import pytest
from launching import finished, mpirun

import hybrid

LINE = ("--dim=1", "--q=4", "--multiplier=-1", "--json")

START = """
import sys
from mpi4py import MPI
world = MPI.COMM_WORLD
{before}
import hybrid
from pytest import approx

def line(multiplier):
    return hybrid.Problem(dim=1, q=4, multiplier=multiplier)

def verified(comm, multiplier):
    solution = hybrid.solve(line(multiplier), method="fem", comm=comm)
    assert solution.mass**2 == approx(4 * (-multiplier) ** 0.5)
    report = hybrid.verify(solution, comm=comm)
    assert (report.ranks, report.morse_index) == (comm.size, 1)
    return solution
"""

ONLY_ONE_RANK = """
hook = sys.excepthook
if world.rank == 1:
    solution = verified(MPI.COMM_SELF, -4)
    hybrid.view.picture(solution, "profile")
    curve = hybrid.branch(line(-1), mass_range=(1, 2), points=2, method="shooting", comm=MPI.COMM_SELF)
    assert curve.points[0].stable
    solution.save("one")
else:
    hybrid.solve(line(-1), method="shooting", comm=MPI.COMM_SELF)
world.Barrier()
assert hybrid.load("one")([[0.0]]) == approx(8**0.5) and sys.excepthook is hook
"""

ONE_AFTER_ANOTHER = """
if world.rank == 0:
    verified(MPI.COMM_SELF, -4)
pair = world.Split(MPI.UNDEFINED if world.rank == 1 else 0)
try:
    verified(pair, -2)
except hybrid.InputError as error:
    assert world.rank == 1 and "null" in str(error)
verified(world, -1)
"""

OWN_PETSC = """
from dolfinx import mesh
from petsc4py import PETSc
from slepc4py import SLEPc

vector = PETSc.Vec().createMPI(9)  # on PETSc's default communicator, and left for its end to free
vector.set(1)
assert (vector.getLocalSize(), vector.sum(), SLEPc.EPS().create().comm.size) == (3, 9, 3)
assert mesh.create_unit_square(world, 4, 4).topology.index_map(2).size_global == 32
"""


@pytest.mark.parametrize("before", ["", "import dolfinx"])
def test_only_one_rank_uses_finite_elements(before, tmp_path):
    script = START.format(before=before) + "import hybrid.view" + ONLY_ONE_RANK
    options = {"PETSC_OPTIONS": "-log_view"}  # which has PETSc's end gather from all its ranks
    result = mpirun(2, sys.executable, "-c", script, cwd=tmp_path, variables=options, timeout=240)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    "calls", [ONE_AFTER_ANOTHER, "verified(MPI.COMM_SELF, -1)"], ids=["mixed", "each alone"]
)
def test_any_communicators_and_then_the_users_own_petsc(calls):
    # The shell outlives its rank, so that mpirun notices one that ends without MPI_Finalize.
    rank = ("sh", "-c", '"$@" && sleep 0.5', "-", sys.executable, "-c")
    result = mpirun(3, *rank, START.format(before="") + calls + OWN_PETSC, timeout=240)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


FAILING = """
hybrid.solve(line(-1), method="shooting", comm=world.Dup())
print(*(line.split()[-1] for line in open("/proc/self/maps") if "/dev/shm/mpich" in line), flush=True)
1 / (world.rank - 1)
world.Barrier()
"""


def test_an_exception_ends_a_job_on_a_given_communicator_and_leaves_no_shared_memory():
    result = mpirun(2, sys.executable, "-c", START.format(before="") + FAILING, timeout=120)
    assert result.returncode == 1 and "ZeroDivisionError" in result.stderr
    files = [Path(f"/dev/{name.strip()}") for name in result.stdout.split("/dev/")[1:]]
    assert files and not any(file.exists() for file in files)


KILLED = """
import os, sys
from hybrid.cli import main
from hybrid.cli.app import app

@app.command
def die():
    os.system(f"grep /dev/shm/mpich /proc/{os.getpid()}/maps")
    os.kill(os.getpid(), 9)

main()
"""


def test_a_killed_command_has_given_up_its_shared_memory():
    result = mpirun(2, sys.executable, "-c", KILLED, "die", timeout=60)
    assert result.returncode != 0 and result.stderr.count("mpich_shm") == result.stderr.count("(deleted)") > 0


@pytest.fixture
def pmix():
    """The variables of srun --mpi=pmix, for a port of our own on which nothing listens."""
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        address = f"job.0;tcp4://127.0.0.1:{server.getsockname()[1]}"
        yield {"PMIX_RANK": "0", "PMIX_NAMESPACE": "job", "PMIX_SERVER_URI2": address}


def test_under_pmix_what_needs_no_mpi_works(pmix, tmp_path):
    result = finished("hybrid", "solve", *LINE, "--method=shooting", variables=pmix)
    assert json.loads(result.stdout)["energy"] == pytest.approx(-2 / 3)
    assert finished("hybrid", "mesh", "--dim=2", variables=pmix, cwd=tmp_path).returncode == 0
    for rank in "01":
        result = finished("hybrid", "--version", variables=pmix | {"PMIX_RANK": rank})
        assert (result.returncode, result.stdout.strip()) == (0, hybrid.__version__)


@pytest.mark.parametrize(
    ("option", "more"),
    [("--method=fem", {}), ("--verify", {}), ("--method=shooting", {"SLURM_STEP_NUM_TASKS": "2"})],
)
def test_under_pmix_the_rest_names_a_launcher_that_fits(pmix, option, more):
    result = finished("hybrid", "solve", *LINE, option, variables=pmix | more)
    assert (result.returncode, result.stdout) == (2, "") and "srun --mpi=pmi2" in result.stderr


def test_that_launcher_works_from_a_shell_under_pmix(pmix):
    result = mpirun(2, "hybrid", "solve", *LINE, "--method=fem", "--verify", variables=pmix, timeout=120)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["verification"]["ranks"] == 2


def test_each_rank_in_a_user_namespace_of_its_own():
    if finished("sh", "-c", "unshare -U -r true").returncode:
        pytest.skip("this machine allows no user namespaces")
    disc = ("--dim=2", "--q=4", "--multiplier=-1", "--symmetry=none", "--accuracy=low", "--json")
    result = mpirun(2, "unshare", "-U", "-r", "hybrid", "solve", *disc, "--method=fem", timeout=240)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["mass"] ** 2 == pytest.approx(11.70089652, rel=1e-3)  # Townes's
