"""The user's gmsh and process neither change our meshes nor are changed by them."""

import os
import subprocess
import sys

import gmsh
import numpy as np
import pytest
from references import refused

from hybrid.mesh.ball import ball
from hybrid.mesh.meshfile import mesh_bytes, read_mesh

OPTIONS = {
    "Mesh.Algorithm": 5,
    "Mesh.Algorithm3D": 10,
    "Mesh.ElementOrder": 2,
    "Mesh.MeshSizeFactor": 1 / 3,
    "Mesh.RecombineAll": 1,
    "Mesh.RandomSeed": 7,
    "Mesh.MshFileVersion": 2.2,
    "Mesh.Binary": 1,
    "Mesh.ScalingFactor": 1000,
    "Geometry.ToleranceBoolean": 0.1,
    "General.AbortOnError": 0,
    "General.Terminal": 0,
}


def size(r):
    return 0.4 + 0.5 * r


def our_meshes(file):
    files = [mesh_bytes(ball(dim, 6, size)) for dim in (2, 3)]
    file.write_bytes(files[0])
    return [*files, read_mesh(str(file), 2).vertices.tobytes()]


@pytest.fixture
def users_gmsh():
    def start():
        gmsh.initialize(readConfigFiles=False, interruptible=False)
        for name, value in OPTIONS.items():
            gmsh.option.setNumber(name, value)
        for name in ("hybrid", "twin", "twin"):
            gmsh.model.add(name)
        gmsh.model.occ.addRectangle(0, 0, 0, 1, 1)
        gmsh.model.occ.synchronize()
        gmsh.model.mesh.setSizeCallback(lambda *_: 0.5)
        gmsh.view.add("mine")

    yield start
    if gmsh.isInitialized():
        gmsh.finalize()


def users_state():
    gmsh.model.mesh.clear()
    gmsh.model.mesh.generate(2)
    options = [gmsh.option.getNumber(name) for name in (*OPTIONS, "Mesh.MeshSizeFromPoints")]
    return options, gmsh.model.list(), list(gmsh.view.getTags()), gmsh.model.mesh.getNodes()[1].tolist()


def test_the_users_gmsh_and_ours_do_not_meet(users_gmsh, tmp_path):
    ours = our_meshes(tmp_path / "disc.msh")
    assert not gmsh.isInitialized()
    users_gmsh()
    theirs = users_state()
    gmsh.logger.start()
    assert our_meshes(tmp_path / "disc.msh") == ours
    assert gmsh.logger.get() == []
    gmsh.logger.stop()
    assert users_state() == theirs
    gmsh.finalize()
    assert our_meshes(tmp_path / "disc.msh") == ours


@pytest.mark.parametrize("in_use", [False, True])
def test_failures_within_gmsh_come_out(users_gmsh, in_use):
    if in_use:
        users_gmsh()
    calls = iter(range(200))

    def interrupted(r):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return size(r)

    with pytest.raises(KeyboardInterrupt):
        ball(3, 6, interrupted)
    with refused("library"):  # below the tolerance of its geometry
        ball(3, 6e-9, lambda r: 1e-9 * size(1e9 * r))
    assert gmsh.isInitialized() == in_use
    assert np.linalg.norm(ball(2, 6, size).vertices, axis=1).max() == pytest.approx(6)


PROCESS = """
import locale, os, resource, signal, subprocess, sys, threadpoolctl
from hybrid.mesh.ball import ball

def state():
    threads = {each["filepath"]: each["num_threads"] for each in threadpoolctl.threadpool_info()}
    environment = subprocess.run(["env"], capture_output=True).stdout.splitlines()
    limit = resource.getrlimit(resource.RLIMIT_STACK)
    return {*environment, *threads.items(), limit, locale.setlocale(locale.LC_ALL)}

caught = []
signals = [signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGTERM]
for number in signals:
    signal.signal(number, lambda number, _: caught.append(number))
locale.setlocale(locale.LC_ALL, "C")
before = state()
ball(2, 6, lambda r: 0.4 + 0.5 * r)
changed = {each for each in before ^ state() if each in before or isinstance(each, bytes)}
for number in signals:
    signal.raise_signal(number)
print(changed, caught == signals)
"""


def test_the_process_stays_as_it_was():
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("UCX", "OMP"))}
    result = subprocess.run(
        [sys.executable, "-c", PROCESS], env=environment, capture_output=True, timeout=120
    )
    assert result.stdout == b"set() True\n", result.stderr
