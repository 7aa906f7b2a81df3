"""Pictures of a solution, and files for other programs. PyVista and matplotlib load when they draw."""

from hybrid.view.export import exported
from hybrid.view.pictures import picture, show, usual_kinds

__all__ = ["exported", "picture", "show", "usual_kinds"]
