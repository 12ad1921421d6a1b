"""The decorator that compiles a NumPy function.

The package imports this at once, so that `vl.jit` is always the function; the compiler waits.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vyrelab.errors import InputTypeError

if TYPE_CHECKING:
    from vyrelab.runtime.devices import DeviceLike


def jit(
    fn: Callable[..., Any] | None = None,
    /,
    *,
    device: DeviceLike = None,
    float64: bool = False,
    strict: bool = False,
    pure: bool = False,
    **options: Any,
) -> Any:
    """`fn`, fused and run on a device. `options` are those of `plan_fusion`; the limits are the device's.

    Where Python needs a value, or a call has no kernel, the graph so far runs: `record` lists these breaks, and
    `strict=True` refuses them. float64 runs as float32 unless `float64=True`.

    A function that reaches only plain data is traced again when any of that changes, or a shape or a type. Any other
    runs its Python on every call, and reuses its plans. `pure=True` promises that only the arguments matter.

    >>> import numpy as np, vyrelab as vl
    >>> @vl.jit
    ... def normalise(x):
    ...     return x / x.sum(axis=-1, keepdims=True)
    >>> normalise(np.array([[1, 3], [2, 2]], np.float32))
    array([[0.25, 0.75],
           [0.5 , 0.5 ]], dtype=float32)
    """
    from vyrelab.fusion.plan import plan_fusion
    from vyrelab.jit.calls import Jitted

    if fn is None:
        return functools.partial(jit, device=device, float64=float64, strict=strict, pure=pure, **options)
    if not callable(fn):
        raise InputTypeError(f"Expected a function, got {type(fn).__name__}.", "Write vl.jit(fn), then call that.")
    if unknown := set(options).difference(list(inspect.signature(plan_fusion).parameters)[1:]):
        raise InputTypeError(
            f"jit has no option {unknown.pop()}=.",
            "Use device=, float64=, strict=, pure=, or an option of vl.plan_fusion.",
        )
    return Jitted(fn, device, bool(float64), strict, pure, options)
