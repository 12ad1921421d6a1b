"""Resizing to the nearest element or linearly, as a gather along each axis at places that the shapes decide."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vyrelab.frontend.onnx.arithmetic import Array, Axes, by_channel, like
from vyrelab.frontend.onnx.indexing import gathered
from vyrelab.frontend.onnx.table import operator

# (places in the result, the scale, the old length, the new) -> places in the input
_ORIGINS: dict[str, Callable[..., Array]] = {
    "asymmetric": lambda at, scale, old, new: at / scale,
    "half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5 if new > 1 else at * 0.0,
    "tf_half_pixel_for_nn": lambda at, scale, old, new: (at + 0.5) / scale,
    "align_corners": lambda at, scale, old, new: at * (old - 1) / max(1, new - 1),
}
_TIE = 1e-6  # so near a half is a half, as in onnxruntime
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda at: np.ceil(at - 0.5 - _TIE),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5 + _TIE),
}


@operator("Resize", arrays=1, since=11)
def _resize(
    x: Array,
    roi: Any = None,
    scales: list[float] | None = None,
    sizes: Axes = None,
    *,
    axes: Axes = None,
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    coordinate_transformation_mode: str = "half_pixel",
    keep_aspect_ratio_policy: str = "stretch",
    antialias: int = 0,
    **of_other_modes: Any,
) -> Array:
    origin = _ORIGINS.get(coordinate_transformation_mode)
    is_covered = mode == "nearest" or (mode == "linear" and x.dtype.kind == "f")
    if not (origin and is_covered) or antialias or keep_aspect_ratio_policy != "stretch":
        return NotImplemented
    for axis, wanted in zip(axes or range(x.ndim), sizes or scales or (), strict=True):
        old = x.shape[axis]
        new, scale = (int(wanted), wanted / old) if sizes else (int(np.float32(old) * np.float32(wanted)), wanted)
        if scale != 1:
            # Which element is nearest depends on the rounding, and runtimes compute the places in float32.
            at = np.arange(new, dtype=np.float32 if mode == "nearest" else float)
            places = np.clip(origin(at, scale, old, new), 0, old - 1)
            rounded = _ROUNDINGS[nearest_mode or ("ceil" if scale < 1 else "floor")]
            x = _blended(x, places, axis) if mode == "linear" else _taken(x, rounded(places.astype(float)), axis)
    return x


@operator("Upsample", arrays=1, since=7)
@operator("Resize", arrays=1, since=10)
def _upsample(x: Array, scales: list[float], *, mode: str = "nearest") -> Array:
    """It does not say how it rounds. onnxruntime goes up where it shrinks, and else down."""
    return _resize(x, None, scales, mode=mode, nearest_mode="", coordinate_transformation_mode="asymmetric")


def _taken(x: Array, places: Array, axis: int) -> Array:
    return gathered(x, places.astype(np.int32), axis=axis)


def _blended(x: Array, places: Array, axis: int) -> Array:
    share = by_channel(like(x, places % 1), x, axis)
    return _taken(x, np.floor(places), axis) * (1 - share) + _taken(x, np.ceil(places), axis) * share
