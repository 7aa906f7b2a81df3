"""Whether PyVista can draw here. Without a graphics driver VTK ends the process, so another process tries first."""

import os
import subprocess
import sys
from contextlib import AbstractContextManager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from hybrid.process.state import environment

_MESA = Path(sys.prefix, "share/glvnd/egl_vendor.d/50_mesa.json")  # conda-forge's software renderer
_WITH_MESA = {
    "__EGL_VENDOR_LIBRARY_DIRS": str(_MESA.parent),
    "VTK_DEFAULT_OPENGL_WINDOW": "vtkEGLRenderWindow",
}
_TRIAL = """
import resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
import vtkmodules.vtkRenderingOpenGL2, vtkmodules.vtkRenderingUI
from vtkmodules.vtkRenderingCore import vtkRenderer, vtkRenderWindow
window = vtkRenderWindow()
window.SetOffScreenRendering(True)
window.AddRenderer(vtkRenderer())
window.Render()
on_screen = not window.IsA("vtkEGLRenderWindow") and not window.IsA("vtkOSOpenGLRenderWindow")
sys.exit(not window.SupportsOpenGL() or (sys.argv[1] == "True" and not on_screen))
"""
_PATIENCE_SECONDS = 60  # a display that does not answer would hold the trial for ever


def renderer(window: bool) -> AbstractContextManager[None]:
    """Pictures for files use the environment's software renderer, unless the user has chosen another."""
    defaults = _WITH_MESA if _MESA.is_file() and not window else {}
    return environment({name: os.getenv(name, value) for name, value in defaults.items()})


def can_render(window: bool) -> bool:
    if find_spec("pyvista") is None:
        return False
    with renderer(window):
        return (_uses_mesa() and not window) or _trial(window, frozenset(os.environ.items()))


def _uses_mesa() -> bool:
    chosen = all(os.getenv(name) == value for name, value in _WITH_MESA.items())
    return chosen and _MESA.is_file() and "__EGL_VENDOR_LIBRARY_FILENAMES" not in os.environ


@cache
def _trial(window: bool, variables: frozenset[tuple[str, str]]) -> bool:
    command = [sys.executable, "-P", "-c", _TRIAL, str(window)]
    try:
        subprocess.run(
            command,
            env=dict(variables, PYTHONPATH=os.pathsep.join(map(str, sys.path))),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError:
        return False
    return True
