"""A user's mesh is one conforming piece, or is refused with its defect and its place."""

import itertools
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import refused
from scipy.spatial import Delaunay
from scipy.stats import ortho_group
from test_mesh_files import gmsh

import hybrid
from hybrid.mesh.ball import Simplices
from hybrid.mesh.boxes import Boxes
from hybrid.mesh.conformity import Flaw, require_conforming
from hybrid.mesh.locator import Locator
from hybrid.mesh.meshfile import mesh_bytes, read_mesh

OCC = 'SetFactory("OpenCASCADE"); Mesh.MeshSizeMax = 0.7;\n'
DISCS = "Disk(1) = {0, 0, 0, 8}; Disk(2) = {0, 0, 0, 5};\n"
TRAP = ["--dim", 2, "--q", 4, "--mass", 2, "--potential", "r^2"]
seeds = st.integers(0, 10**6)


def cubes(places):
    """Unit cubes at whole-numbered places, each cut into dim! simplices along its diagonal."""
    places = np.array(list(places))
    dim = places.shape[1]
    steps = [np.eye(dim)[list(order)] for order in itertools.permutations(range(dim))]
    paths = np.cumsum(np.pad(steps, ((0, 0), (1, 0), (0, 0))), axis=1)
    vertices, cells = np.unique((places[:, None, None] + paths).reshape(-1, dim), axis=0, return_inverse=True)
    return Simplices(vertices, cells.reshape(-1, dim + 1))


def block(dim, side, without=()):
    return cubes(place for place in itertools.product(range(side), repeat=dim) if place not in without)


def beside(mesh, other, shift=0.0, scale=1.0):
    vertices = np.vstack([mesh.vertices, scale * other.vertices + shift])
    return Simplices(vertices, np.vstack([mesh.cells, len(mesh.vertices) + other.cells]))


def welded(mesh):
    vertices, numbers = np.unique(mesh.vertices, axis=0, return_inverse=True)
    return Simplices(vertices, numbers[mesh.cells])


def moved(mesh, start, end):
    return Simplices(
        np.where(np.all(mesh.vertices == start, axis=1)[:, None], end, mesh.vertices), mesh.cells
    )


def cracked(dim):
    """The plane x = 2 is cut open from y = 0 to y = 2."""
    mesh = block(dim, 4)
    cut = (mesh.vertices[:, 0] == 2) & (mesh.vertices[:, 1] < 2)
    right = mesh.vertices[mesh.cells].mean(axis=1)[:, :1] > 2
    cells = mesh.cells + len(mesh.vertices) * (cut[mesh.cells] & right)
    return Simplices(np.vstack([mesh.vertices] * 2), cells)


def wound(dim, turns):
    """A strip that is bent around the origin."""
    mesh = cubes((i, 0, 0)[:dim] for i in range(17))
    angles, radii = 2 * np.pi * turns / 17 * mesh.vertices[:, 0], 3 + mesh.vertices[:, 1]
    rest = mesh.vertices[:, 2:] + 0.02 * mesh.vertices[:, :1]
    return Simplices(np.column_stack([radii * np.cos(angles), radii * np.sin(angles), rest]), mesh.cells)


def mirrored_pair():
    """Two cubes that cut their common square along different diagonals."""
    cube = cubes([(0, 0, 0)])
    flipped = Simplices(cube.vertices * [1, -1, 1] + [1, 1, 0], cube.cells)
    return welded(beside(cube, flipped))


def flaws(dim):
    whole, first = block(dim, 4), np.eye(dim)[0]
    yield "nested", beside(whole, whole, 1.1, 0.3), "overlap"
    yield "crossing", beside(whole, whole, 3.7), "overlap"
    yield "twice", beside(whole, whole), "overlap"
    yield "abutting", beside(whole, whole, 4 * first), "duplicate nodes"
    yield "rounded", beside(whole, whole, 4.000001 * first), "duplicate nodes"
    yield "apart", beside(whole, whole, 5), "2 separate pieces"
    yield "repeated", Simplices(whole.vertices, whole.cells[[0, *range(len(whole.cells))]]), "duplicate cell"
    yield "folded", moved(whole, 2, 2 + 1.4 * first), "folded"
    yield "flat", moved(whole, 2, 2 + first), "a cell without"
    if dim > 1:
        yield "hanging", welded(beside(whole, block(dim, 8), 4 * first, 0.5)), "hanging node"
        yield "vertex", welded(beside(whole, whole, 4)), "share only a vertex"
        yield "hole", block(dim, 4, [(1,) * dim]), "a hole, on whose"
        yield "pinched hole", block(dim, 4, [(0,) * dim, (1,) * dim]), "a hole"
        yield "crack", cracked(dim), "crack"
        yield "wound", wound(dim, 1.13), "overlap"
    if dim == 3:
        yield "edge", welded(beside(whole, whole, [4, 4, 0])), "a vertex or an edge"
        yield "diagonals", mirrored_pair(), "faces do not match"


def flaw_of(mesh):
    try:
        require_conforming(Simplices(mesh.vertices, np.sort(mesh.cells, axis=1)))
    except Flaw as flaw:
        return flaw
    return None


def disguised(mesh, seed):
    """Turned, scaled, shifted and numbered anew."""
    rng, dim = np.random.default_rng(seed), mesh.vertices.shape[1]
    turn = ortho_group.rvs(dim, random_state=rng) if dim > 1 else -np.eye(1)
    vertices = (mesh.vertices @ turn + 100 * rng.normal(size=dim)) * 10 ** rng.uniform(-9, 9)
    order = rng.permutation(len(vertices))
    return Simplices(vertices[order], rng.permutation(np.argsort(order)[mesh.cells]))


@pytest.mark.parametrize(
    ("mesh", "defect"),
    [
        pytest.param(mesh, defect, id=f"{name} {dim}")
        for dim in (1, 2, 3)
        for name, mesh, defect in flaws(dim)
    ],
)
def test_a_flaw_is_named_however_the_mesh_is_placed(mesh, defect):
    for each in (mesh, *(disguised(mesh, seed) for seed in range(4))):
        assert defect in flaw_of(each).defect


@settings(max_examples=30)
@given(st.sampled_from([2, 3]), seeds)
def test_a_steeply_graded_random_mesh_passes_and_without_an_inner_cell_has_a_hole_there(dim, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(80, dim)) * 10 ** rng.uniform(-2, 0, (80, 1))
    triangulation = Delaunay(points)
    assert flaw_of(disguised(Simplices(points, triangulation.simplices), seed)) is None
    lost = rng.choice(
        np.flatnonzero(~np.isin(triangulation.simplices, triangulation.convex_hull).any(axis=1))
    )
    flaw = flaw_of(Simplices(points, np.delete(triangulation.simplices, lost, axis=0)))
    assert "hole" in flaw.defect and triangulation.find_simplex(flaw.place) == lost


@settings(max_examples=30)
@given(st.sampled_from([1, 2, 3]), seeds)
def test_shaken_nodes_pass_only_if_the_cells_still_add_up_to_the_cube(dim, seed):
    mesh, rng = block(dim, 3), np.random.default_rng(seed)
    inner = np.all((mesh.vertices > 0) & (mesh.vertices < 3), axis=1, keepdims=True)
    vertices = mesh.vertices + inner * rng.normal(size=mesh.vertices.shape) * rng.uniform(0, 0.6)
    corners = vertices[mesh.cells]
    volume = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / math.factorial(dim)
    assert (flaw_of(Simplices(vertices, mesh.cells)) is None) == (volume == pytest.approx(3**dim))


@settings(max_examples=30)
@given(st.integers(1, 3), st.integers(1, 70), st.integers(1, 70), seeds)
def test_the_tree_finds_all_boxes_that_meet(dim, first, second, seed):
    rng = np.random.default_rng(seed)
    one, other = (rng.integers(0, 9, (n, 1, dim)) + rng.integers(0, 3, (n, 2, dim)) for n in (first, second))
    meet = (one.min(1)[:, None] <= other.max(1)) & (one.max(1)[:, None] >= other.min(1))
    found = [pair for batch in Boxes(one).meeting(Boxes(other)) for pair in np.transpose(batch).tolist()]
    assert sorted(found) == np.argwhere(meet.all(axis=2)).tolist()


@pytest.mark.parametrize("dim", [2, 3])
def test_notches_and_needles_pass(dim):
    notched = block(dim, 5, [(2, y, z)[:dim] for y in range(4) for z in range(5)])
    narrow = Simplices(notched.vertices.copy(), notched.cells)
    narrow.vertices[narrow.vertices[:, 0] > 2, 0] -= 0.99
    needles = Simplices(notched.vertices * [1, 1e-4, 1][:dim], notched.cells)
    for mesh in (notched, narrow, needles, wound(dim, 0.99)):
        assert flaw_of(mesh) is None and flaw_of(disguised(mesh, 0)) is None


CUT = "BooleanDifference{ %s{1}; Delete; }{ %s{2}; Delete; }\n"


@pytest.mark.parametrize(
    ("dim", "geometry", "defect"),
    [
        (2, "Disk(1) = {0, 0, 0, 8}; Disk(2) = {6, 0, 0, 5};", "overlap"),
        (2, DISCS + CUT % ("Surface", "Surface"), r"a hole.* point \(0, 0\)"),
        (
            2,
            "Rectangle(1) = {-3, -3, 0, 3, 6}; Rectangle(2) = {0, -3, 0, 3, 6};",
            r"duplicate nodes.* point \(0, ",
        ),
        (3, "Sphere(1) = {0, 0, 0, 2}; Sphere(2) = {0, 0, 0, 1};", "overlap"),
        (3, "Sphere(1) = {0, 0, 0, 2}; Sphere(2) = {0, 0, 0, 1};" + CUT % ("Volume", "Volume"), "a hole"),
        (3, "Box(1) = {0, 0, 0, 2, 2, 2}; Box(2) = {2, 0.3, 0.3, 1, 1, 1};", "hanging node|do not match"),
        (
            2,
            "Disk(1) = {0, 0, 0, 7}; Rectangle(2) = {2, 0, 0, 9, 0.01};" + CUT % ("Surface", "Surface"),
            None,
        ),
        (3, "Torus(1) = {0, 0, 0, 3, 1};", None),
        (3, "Cone(1) = {0, 0, 0, 0, 0, 4, 2, 0.1};", None),
        (3, "Sphere(1) = {0, 0, 0, 2}; Box(2) = {0, 0, 0, 3, 3, 3};" + CUT % ("Volume", "Volume"), None),
    ],
)
def test_geometries_from_gmsh(tmp_path, dim, geometry, defect):
    file = str(gmsh(OCC + geometry + "\n", tmp_path / "mine.msh", f"-{dim}"))
    if defect is None:
        mesh, rng = read_mesh(file, dim), np.random.default_rng(0)
        cells = np.tile(np.arange(len(mesh.cells)), 20)
        weights = rng.dirichlet(np.full(dim + 1, 0.5), len(cells))
        points = np.einsum("nc,nci->ni", weights, mesh.vertices[mesh.cells[cells]])
        assert Locator(mesh.vertices, mesh.cells).locate(points)[0].min() >= 0
    else:
        with refused("bad-mesh", match=defect):
            read_mesh(file, dim)


def test_two_discs_are_refused_and_solve_once_they_are_fragmented(cli, tmp_path):
    file = gmsh(OCC + DISCS, tmp_path / "discs.msh", "-2")
    assert cli("solve", *TRAP, "--method", "shooting", "--out", tmp_path / "state").status == 0
    for command in (["solve", *TRAP, "--method", "fem"], ["verify", tmp_path / "state"]):
        refusal = cli(*command, "--mesh", file)
        assert refusal.status == 2 and re.search(
            r"cells that overlap: see the point \(.*BooleanFragments", refusal.err
        )
    gmsh(OCC + DISCS + "BooleanFragments{ Surface{:}; Delete; }{}\n", file, "-2")
    solved = cli("solve", *TRAP, "--method", "fem", "--mesh", file, "--json").json
    assert solved["energy"] == pytest.approx(3.291593140, rel=1e-6)


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_cells_are_too_coarse(tmp_path, dim, count):
    mesh, file = block(dim, 2), tmp_path / "few.msh"
    vertices = mesh.vertices - mesh.vertices[mesh.cells[0]].mean(axis=0)
    file.write_bytes(mesh_bytes(Simplices(3 * vertices, mesh.cells[:count])))
    problem = hybrid.Problem(dim=dim, q=3, multiplier=-1)
    with refused("unresolved"):
        hybrid.solve(problem, method="fem", mesh=file)
    with refused("unresolved"):
        hybrid.verify(hybrid.solve(problem, method="shooting"), mesh=file)
