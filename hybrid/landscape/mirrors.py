"""Axes that suit V around a state, and the mirror planes of V among those through the state's centre."""

from typing import NamedTuple

import numpy as np

from hybrid.arrays import Array
from hybrid.landscape.basins import basins
from hybrid.landscape.sampling import sampled
from hybrid.landscape.survey import survey
from hybrid.problem.potential import Potential
from hybrid.quadrature import generic_directions

_NEAR, _FAR = np.geomspace(0.3, 4, 24), np.geomspace(1e-2, 300, 200)  # radii of samples, in widths
_ALMOST = 0.1  # of V's range: a plane with a smaller misfit may be near a mirror
_EXACT = 1e-11  # of that range, beside the rounding of V itself
_ROUNDING = 1e-13
_STEPS = 8  # of Gauss–Newton, which converges quadratically to a true mirror
_DIFFERENCE = 1e-6
_OFF_CENTRE = 0.03  # in widths: a mirror further off is none of the state's
_ALIGNED = 0.97  # a cosine: axes this near to the user's are not worth turning


class Frame(NamedTuple):
    origin: Array
    rotation: Array  # its rows are the axes
    mirrors: tuple[bool, ...]  # whether V is even in each coordinate


@np.errstate(all="ignore")
def mirror_frame(potential: Potential, center: Array, width: float, rotation: Array | None = None) -> Frame:
    """The candidate with the most mirrors; or the given rotation, which is kept."""
    dim = potential.dim
    if survey(potential).constant:
        return Frame(center, np.eye(dim) if rotation is None else rotation, (True,) * dim)
    frames = []
    for axes in _candidates(potential, center, width) if rotation is None else [rotation]:
        frames.append(_with_mirrors(potential, Frame(center, axes, (False,) * dim), width, rotation is None))
        if all(frames[-1].mirrors):
            break
    return max(frames, key=lambda frame: sum(frame.mirrors))


def _candidates(potential: Potential, center: Array, width: float) -> list[Array]:
    """Towards the next wells, or along V's principal axes; the user's axes first if they are much the same."""
    dim, landscape = potential.dim, survey(potential)
    identity = np.eye(dim)
    if dim == 1:
        return [identity]
    ways = identity[:, None] + np.array([1.0, -1.0])[:, None, None, None] * identity
    sums = np.add(*(sampled(potential, center + sign * 1e-2 * width * ways) for sign in (1, -1)))
    hessian = np.nan_to_num(sums[0] - sums[1], posinf=0.0, neginf=0.0)
    found = [np.linalg.eigh(hessian).eigenvectors.T]
    places = [well.center for well in basins(potential, 2.0)]
    others = (
        np.reshape(places if landscape.radial_center is None else landscape.radial_center, (-1, dim)) - center
    )
    distances = np.linalg.norm(others, axis=1)
    others = others[np.argsort(distances)][np.sort(distances) > 0.3 * width]
    if len(others):
        # Across the way to the nearest, V's own axes or the way to a well off that line.
        axes = np.linalg.qr(others[:1].T, mode="complete").Q.T
        across = others @ axes[1:].T
        aside = across[np.linalg.norm(across, axis=1) > 0.3 * width][:1]
        tensor = aside.T @ aside if len(aside) else axes[1:] @ hessian @ axes[1:].T
        found.insert(0, np.vstack([axes[:1], np.linalg.eigh(tensor).eigenvectors.T @ axes[1:]]))
    found.insert(0 if np.abs(found[0]).max(axis=1).min() > _ALIGNED else len(found), identity)
    return found


def _with_mirrors(potential: Potential, frame: Frame, width: float, turns: bool) -> Frame:
    dim = potential.dim
    near = frame.origin + width * _NEAR[:, None] * generic_directions(dim, len(_NEAR))
    far = frame.origin + width * _FAR[:, None] * generic_directions(dim, len(_FAR))
    everywhere = np.vstack([near, far, survey(potential).landmarks])
    values = sampled(potential, everywhere)
    scale = np.ptp(values[: len(near)])
    for index in range(dim if np.isfinite(scale) else 0):
        free = [other for other in range(dim) if turns and other != index and not frame.mirrors[other]]
        fitted = _fitted(potential, frame, index, free, near, values[: len(near)], width)
        if fitted is None or np.linalg.norm(fitted.origin - frame.origin) > _OFF_CENTRE * width:
            continue
        images = sampled(potential, _reflected(everywhere, fitted.origin, fitted.rotation[index]))
        # Far out the plane's error has a long lever.
        lever = 1 + np.linalg.norm(everywhere - frame.origin, axis=1) / width
        allowed = _EXACT * lever * (scale + np.abs(values - values[0])) + _ROUNDING * np.abs(values)
        if not np.any(np.abs(images - values) > allowed):
            frame = fitted._replace(mirrors=tuple(each or k == index for k, each in enumerate(frame.mirrors)))
    return frame


def _fitted(
    potential: Potential,
    frame: Frame,
    index: int,
    free: list[int],
    points: Array,
    values: Array,
    width: float,
) -> Frame | None:
    """The plane across this axis, shifted and tilted towards the `free` axes until V is even at the points."""
    origin, rotation, scale = frame.origin, frame.rotation.copy(), np.ptp(values)
    changes = _DIFFERENCE * np.eye(len(free) + 2, len(free) + 1, -1)
    last = 2 * _ALMOST * scale
    for _ in range(_STEPS):
        normals = rotation[index] + changes[:, 1:] @ rotation[free]
        origins = origin + width * changes[:, :1] * rotation[index]
        images = sampled(
            potential, np.array([_reflected(points, *each) for each in zip(origins, normals, strict=True)])
        )
        misfit = images[0] - values
        size, noise = np.abs(misfit).max(), _ROUNDING * (scale + np.abs(values).max()) / 10
        if size <= noise or not size < last / 2:
            return Frame(origin, rotation, frame.mirrors) if size <= _EXACT * scale + 10 * noise else None
        last = size
        step = -np.linalg.lstsq((images[1:] - images[0]).T / _DIFFERENCE, misfit, rcond=1e-4)[0]
        origin = origin + width * step[0] * rotation[index]
        rotation[index] += step[1:] @ rotation[free]
        columns, triangle = np.linalg.qr(rotation[[index, *free]].T)
        rotation[[index, *free]] = (columns * np.sign(np.diag(triangle))).T
    return None


def _reflected(points: Array, origin: Array, normal: Array) -> Array:
    return points - np.outer((points - origin) @ normal, 2 * normal / (normal @ normal))
