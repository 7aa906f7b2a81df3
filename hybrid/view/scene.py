"""Three-dimensional pictures, with PyVista."""

import io
import os
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pyvista as pv
from PIL import Image

from hybrid.arrays import Array
from hybrid.solution import Solution
from hybrid.view.frame import Frame, caption, colour_range, potential_at

type Panel = Callable[[Any], None]  # draws into the plotter's current view

_PANEL_SIZE = (600, 640)
_VOLUME_POINTS = 41
_SLICE_POINTS = 100  # even, so that no point falls on a singularity at the centre
_LEVELS = (0.06, 0.15, 0.35, 0.7)  # of the peak
# VTK's own fonts have no Greek letters.
_FONT = str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf")


def state(solution: Solution, *, window: bool) -> bytes:
    """Isosurfaces and slices of u, and slices of V."""
    frame = Frame.around(solution)
    # The grid is graded towards the centre, where a sharp peak needs it.
    volume = pv.RectilinearGrid(*[np.sinh(2 * np.linspace(-1, 1, _VOLUME_POINTS)) / np.sinh(2)] * 3)
    volume["u"] = solution(frame.points(np.asarray(volume.points, dtype=float))) / solution.peak
    planes = slices()
    points = frame.points(np.asarray(planes.points, dtype=float))
    values, potential = solution(points), potential_at(solution, points)
    planes["u"] = values / solution.peak
    outlines = planes.contour(list(_LEVELS), scalars="u")

    def isosurfaces(plotter: Any) -> None:
        for level in _LEVELS:
            surface = volume.contour([level], compute_normals=True)
            if level != _LEVELS[-1]:
                surface = _without_front_quarter(surface)
            if surface.n_points:
                heights = np.full(surface.n_points, level * solution.peak)
                _paint(plotter, surface, heights, "u ", "viridis", (0, solution.peak), lit=True)

    def potential_slices(plotter: Any) -> None:
        _paint(plotter, planes, potential, "V", "cividis", colour_range(potential))
        plotter.add_mesh(outlines, color="white", line_width=2, lighting=False)

    panels: dict[str, Panel] = {
        "Isosurfaces of u, cut open": isosurfaces,
        "Slices of u": lambda plotter: _paint(plotter, planes, values, "u", "viridis", (0, solution.peak)),
    }
    if colour_range(potential):
        panels["Slices of V, with contours of u"] = potential_slices
    return _render(panels, frame, caption(solution), window)


def slices() -> pv.PolyData:
    """The three coordinate planes through a frame's centre."""
    plane = pv.ImageData(dimensions=(_SLICE_POINTS, _SLICE_POINTS, 1)).extract_surface(algorithm=None)
    square = -1 + 2 * np.asarray(plane.points, dtype=float)[:, :2] / (_SLICE_POINTS - 1)
    parts = [pv.PolyData(np.insert(square, axis, 0, axis=1), faces=plane.faces) for axis in range(3)]
    return parts[0].append_polydata(*parts[1:])


def _without_front_quarter(surface: pv.PolyData) -> pv.PolyData:
    if surface.n_points == 0:
        return surface
    surface["front"] = surface.points[:, :2].min(axis=1)
    return surface.clip_scalar(scalars="front", value=0.0)


def _paint(
    plotter: Any, surface: Any, values: Array | None, name: str, colours: str, limits: Any, lit: bool = False
) -> None:
    bar = {"title": name, "fmt": "%.3g", "n_labels": 4, "title_font_size": 17, "label_font_size": 15}
    place = {"position_x": 0.15, "position_y": 0.02, "width": 0.7, "height": 0.08}
    shading = {"ambient": 0.3, "diffuse": 0.75, "smooth_shading": True} if lit else {"lighting": False}
    plotter.add_mesh(
        surface.copy(), scalars=values, cmap=colours, clim=limits, scalar_bar_args=bar | place, **shading
    )


def _render(panels: dict[str, Panel], frame: Frame, title: str, window: bool) -> bytes:
    if not window:
        _prepare_off_screen()
    width, height = _PANEL_SIZE
    theme = pv.themes.DocumentTheme()
    theme.multi_samples, theme.anti_aliasing = 0, "fxaa"
    plotter = pv.Plotter(
        shape=(1, len(panels)),
        window_size=[width * len(panels), height],
        off_screen=not window,
        border=False,
        theme=theme,
    )
    try:
        for column, (heading, draw) in enumerate(panels.items()):
            plotter.subplot(0, column)
            draw(plotter)
            plotter.add_text(heading, position=(20, height - 62), font_size=10, font_file=_FONT)
            if column == 0:
                plotter.add_text(title, position=(20, height - 30), font_size=7, font_file=_FONT)
            _label_axes(plotter, frame)
            plotter.camera_position = [(6.0, 4.4, 3.4), (0, 0, -0.2), (0, 0, 1)]
        if window:
            plotter.link_views()
            plotter.show(title="hybrid")
            return b""
        stream = io.BytesIO()
        Image.fromarray(plotter.screenshot(return_img=True)).save(stream, format="png", compress_level=3)
        return stream.getvalue()
    finally:
        plotter.close()


def _label_axes(plotter: Any, frame: Frame) -> None:
    """The scene is drawn in the frame's coordinates, which single precision holds at any scale."""
    digits = 3 + max(0, int(np.log10(max(np.abs(frame.center).max() / frame.radius, 1))))
    plotter.show_bounds(
        bounds=(-1, 1) * 3,
        axes_ranges=[limit for axis in range(3) for limit in frame.limits(axis)],
        **{f"{axis}title": axis for axis in "xyz"},
        **{f"n_{axis}labels": 3 for axis in "xyz"},
        fmt=f"%.{digits}g",
        font_size=15,
        grid="back",
        location="outer",
        use_3d_text=False,
    )


def _prepare_off_screen() -> None:
    """Point VTK to the environment's software renderer; without a graphics driver it would crash."""
    vendors = Path(sys.prefix, "share/glvnd/egl_vendor.d")
    if vendors.is_dir():
        os.environ.setdefault("__EGL_VENDOR_LIBRARY_DIRS", str(vendors))
        os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkEGLRenderWindow")
