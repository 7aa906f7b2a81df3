"""`hybrid mesh`, the geometries in meshes/, and the user's own gmsh files."""

import contextlib
import re
import subprocess
from pathlib import Path

import meshio
import numpy as np
import pytest
from exact_residuals import bell
from hypothesis import given, settings
from hypothesis import strategies as st
from references import ROWS, energy_error, problem_of, refused

import hybrid
from hybrid.errors import InputError
from hybrid.mesh.ball import diameters
from hybrid.mesh.meshfile import read_mesh

MESHES = Path(__file__).parents[2] / "meshes"
PLANE = "anisotropic well, plane"
SQUARE = 'SetFactory("OpenCASCADE"); Rectangle(1) = {-1, -1, 0, 2, 2}; Mesh.MeshSizeMax = 0.4;\n'


def gmsh(geometry, file, *options):
    if isinstance(geometry, str):
        file.with_suffix(".geo").write_text(geometry)
        geometry = file.with_suffix(".geo")
    subprocess.run(["gmsh", geometry, "-o", file, *map(str, options)], check=True, capture_output=True)
    return file


@pytest.fixture(scope="module")
def disc(tmp_path_factory):
    return gmsh(MESHES / "disc.geo", tmp_path_factory.mktemp("meshes") / "my disc é.msh", "-2")


def area(mesh):
    corners = mesh.vertices[mesh.cells]
    return np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / 2


def test_the_command_writes_a_mesh_that_solves(cli, tmp_path):
    file = tmp_path / "disc.msh"
    written = cli("mesh", "--dim", 2, "--center", "-0.1,0", "--out", file, "--json").json
    assert written["cells"] == len(read_mesh(str(file), 2).cells)
    solution = hybrid.solve(problem_of(PLANE), method="fem", mesh=file)
    assert energy_error(solution, ROWS[PLANE]["energy"]) < 1e-6
    assert solution.diagnostics["cells"] == written["cells"]
    assert cli("mesh", file, "--dim", 1).status == 2
    assert cli("mesh", file, "--dim", 1, "--overwrite").status == 0


@pytest.mark.parametrize(
    "options", ["--dim 4", "--radius -1", "--size 1e-9", "--growth 0.01", "--center 1,2", "--radius nan"]
)
def test_the_command_refuses(cli, tmp_path, options):
    assert cli("mesh", tmp_path / "ball.msh", *options.split()).status == 2
    assert not list(tmp_path.iterdir())


def test_the_ball_geometry_follows_its_parameters(tmp_path):
    parameters = {"radius": 20, "size": 0.1, "growth": 0.4, "cx": -3}
    numbers = [word for pair in parameters.items() for word in ("-setnumber", *pair)]
    mesh = read_mesh(str(gmsh(MESHES / "ball.geo", tmp_path / "ball.msh", "-3", *numbers)), 3)
    radii = np.linalg.norm(mesh.vertices - [-3, 0, 0], axis=1)
    assert (radii.min(), radii.max()) == pytest.approx((0, 20))
    assert diameters(mesh.vertices[mesh.cells[(radii[mesh.cells] == 0).any(axis=1)]]).max() < 0.3


@pytest.mark.parametrize(
    ("groups", "options"),
    [
        ("", "-format msh41"),
        ("", "-format msh22 -bin"),
        ("Physical Surface(1) = {1}; Physical Surface(2) = {1};", "-format msh22"),
        ("Physical Curve(1) = {1};", "-format msh41 -bin -save_all -order 2"),
        ("", "-part 3 -part_ghosts"),
    ],
)
def test_formats_and_groups(tmp_path, groups, options):
    file = gmsh(SQUARE + groups + "\n", tmp_path / "square.msh", "-2", *options.split())
    assert area(read_mesh(str(file), 2)) == pytest.approx(4)


def test_line_ends_and_a_byte_order_mark(disc, tmp_path):
    (tmp_path / "saved.msh").write_bytes(b"\xef\xbb\xbf" + disc.read_bytes().replace(b"\n", b"\r\n"))
    assert np.array_equal(read_mesh(str(tmp_path / "saved.msh"), 2).cells, read_mesh(str(disc), 2).cells)


@pytest.mark.parametrize("form", ["gmsh", "gmsh22"])
def test_files_of_other_programs(disc, tmp_path, form):
    mesh, file = read_mesh(str(disc), 2), tmp_path / "other.msh"
    points = np.pad(np.vstack([mesh.vertices] * 2), ((0, 0), (0, 1)))  # half of them unused
    meshio.Mesh(points, [("triangle", mesh.cells)], point_data={"u": points[:, 0]}).write(
        file, form, binary=False
    )
    file.write_text(
        "$Comments\nMine\n$EndComments\n" + file.read_text().replace(" ", " \t").replace("\n", "\n  ")
    )
    assert np.array_equal(read_mesh(str(file), 2).cells, mesh.cells)


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from(["", "0", "-1", "999", "nan"]))
def test_a_damaged_file_is_refused_or_still_a_mesh(disc, seed, word):
    words = re.split(r"(\s+)", disc.read_text())
    words[2 * np.random.default_rng(seed).integers(len(words) // 2)] = word
    (file := disc.with_name("damaged.msh")).write_text("".join(words))
    with contextlib.suppress(InputError):
        assert area(read_mesh(str(file), 2)) == pytest.approx(area(read_mesh(str(disc), 2)), rel=0.1)


def test_a_file_on_which_gmsh_crashes_is_refused(disc, tmp_path):
    (tmp_path / "mine.msh").write_text(disc.read_text().replace('2 1 "domain"', '999 1 "domain"'))
    with refused("bad-mesh"):
        read_mesh(str(tmp_path / "mine.msh"), 2)


def test_a_notch_is_harmless_in_the_tail_and_refused_near_the_state(tmp_path):
    def solved(start):
        geometry = (
            'SetFactory("OpenCASCADE"); Mesh.MeshSizeMax = 0.7; Disk(1) = {0, 0, 0, 7};'
            f"Rectangle(2) = {{{start}, -0.001, 0, 9, 0.002}};"
            "BooleanDifference{ Surface{1}; Delete; }{ Surface{2}; Delete; }\n"
        )
        problem = hybrid.Problem(dim=2, q=4, mass=2, potential="r^2")
        return hybrid.solve(problem, method="fem", mesh=gmsh(geometry, tmp_path / "notched.msh", "-2"))

    assert solved(5).energy == pytest.approx(3.291593140, rel=1e-6)
    with refused("unresolved"):
        solved(2)


def test_a_mesh_file_is_never_run_as_a_script(disc, tmp_path):
    script = f'Printf("ran") > "{tmp_path}/trace";\n'
    (tmp_path / "script.msh").write_text(script)
    with refused("bad-mesh", match=r"\$MeshFormat"):
        read_mesh(str(tmp_path / "script.msh"), 2)
    (tmp_path / "disc.msh").write_bytes(disc.read_bytes() + script.encode())
    (tmp_path / "disc.msh.opt").write_text(script)
    read_mesh(str(tmp_path / "disc.msh"), 2)
    assert not (tmp_path / "trace").exists()


def test_unusable_files(disc, tmp_path):
    (tmp_path / "cut.msh").write_bytes(disc.read_bytes()[:-2000])
    quadrangles = gmsh(SQUARE + "Recombine Surface{1};\n", tmp_path / "quadrangles.msh", "-2")
    for file, dim, reason in [
        (tmp_path / "cut.msh", 2, "cannot be read"),
        (quadrangles, 2, "triangles only"),
        (disc, 3, "needs tetrahedra"),
    ]:
        with refused("bad-mesh", match=reason):
            read_mesh(str(file), dim)


def test_verification_on_the_users_mesh_encloses_the_exact_norm(disc):
    problem, function, norm = bell(2, 2, 4, excess=1e-3)
    report = hybrid.verify(hybrid.candidate(problem, function), mesh=disc)
    assert 0.9 * norm < report.residual_lower <= norm <= report.residual_upper < 1.1 * norm


@pytest.mark.parametrize(
    ("multiplier", "center", "reason"),
    [(-0.05, 0, "too small"), (-1, 50, "too small"), (-100, 0, "too coarse"), (-3000, 0, "too coarse")],
)
def test_a_mesh_that_does_not_suit_the_state_is_refused(disc, multiplier, center, reason):
    problem = hybrid.Problem(dim=2, q=6, multiplier=multiplier)
    with refused("unresolved", match=reason):
        hybrid.solve(problem, method="fem", mesh=disc, center=[center, 0])
    with refused("unresolved", match=reason):
        hybrid.verify(hybrid.solve(problem, method="shooting", center=[center, 0]), mesh=disc)
