"""What a killed process leaves: locks, staging folders and scratch folders."""

import os
import signal
import subprocess
import sys

import pytest
from launching import finished

import hybrid
from hybrid.process.files import scratch_folder

# What Lustre without its flock option answers, or NFS without its lock daemon.
NO_FLOCK = """
#include <errno.h>
int flock(int file, int operation) { errno = CODE; return -1; }
"""
HOLDER = """
import os, signal, socket, sys
from pathlib import Path
from hybrid.process import locks
from hybrid.cli.process import _stop
from hybrid.storage.folder import Folder

locks._LEASE_SECONDS = 1.5
signal.signal(signal.SIGTERM, _stop)
host, folder, number = sys.argv[1:]
socket.gethostname = lambda: host
with Folder(Path(folder)).locked(wait=host != "rival"):
    print("held", flush=True)
    os.kill(os.getpid(), int(number))
    sys.stdin.read()
"""


@pytest.fixture(params=["ENOSYS", "ENOLCK"])
def without_flock(request, tmp_path):
    library, source = tmp_path / "no_flock.so", NO_FLOCK.replace("CODE", request.param)
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True
    )
    return os.environ | {"LD_PRELOAD": str(library), "XDG_CACHE_HOME": str(tmp_path / "cache")}


def test_without_flock_only_a_living_holder_keeps_others_out(without_flock, tmp_path):
    folder = tmp_path / "out"

    def holder(host, number=0):
        command = [sys.executable, "-c", HOLDER, host, folder, str(int(number))]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(command, env=without_flock, text=True, **pipes)

    assert holder("here", signal.SIGTERM).wait(60) == 143 and not any(folder.iterdir())
    assert holder("there", signal.SIGKILL).wait(60) == -9 and any(folder.iterdir())
    with holder("here") as living:
        assert living.stdout.readline() == "held\n"
        assert "Another run" in holder("rival").communicate(timeout=60)[1]
    assert not any(folder.iterdir())


def test_without_flock_forms_compile_and_results_are_saved(without_flock, tmp_path):
    line = ("--dim=1", "--q=4", "--mass=2", "--method=fem", "--out", tmp_path / "out")
    result = finished("hybrid", "solve", *line, variables=without_flock)
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr
    assert hybrid.load(tmp_path / "out").multiplier == pytest.approx(-1)
    assert not list(tmp_path.glob("out/.hybrid*"))


def killed_in(call, *arguments):
    """The command, killed by SIGKILL at its first `call`."""
    script = f"import os; os.{call} = lambda *_: os.kill(os.getpid(), 9); from hybrid.cli import main; main()"
    assert finished(sys.executable, "-c", script, *arguments).returncode == -9


def hidden(folder):
    return [file.name for file in folder.glob(".hybrid-*")]


def test_a_kill_while_files_are_written_leaves_nothing(shot_well, tmp_path):
    shot_well.save(tmp_path)
    for place in ((), ("--out", tmp_path / "u.csv")):
        killed_in("fsync", "export", tmp_path, "--points=5", *place)
        assert hidden(tmp_path) == []


def test_what_a_kill_between_renames_leaves_goes_with_the_next_write(cli, shot_well, tmp_path):
    shot_well.save(tmp_path)
    killed_in("replace", "export", tmp_path, "--points=5")
    assert hidden(tmp_path)
    shot_well.save(tmp_path)  # which has nothing to write
    assert not hidden(tmp_path)
    killed_in("replace", "export", tmp_path, "--points=5", "--out", tmp_path / "u.csv")
    assert hidden(tmp_path)
    assert cli("export", tmp_path, "--points=5", "--out", tmp_path / "other.csv").status == 0
    assert not hidden(tmp_path)


def test_an_abandoned_scratch_folder_goes_but_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (users := tmp_path / "hybrid-scratch-mine").mkdir()
    script = (
        "import os, hybrid.process.files\nwith hybrid.process.files.scratch_folder(): os.kill(os.getpid(), 9)"
    )
    with scratch_folder() as in_use:
        finished(sys.executable, "-c", script, variables={"TMPDIR": str(tmp_path)})
        assert len(list(tmp_path.iterdir())) == 3
        with scratch_folder() as new:
            assert set(tmp_path.iterdir()) == {users, in_use.parent, new.parent} and not any(new.iterdir())
