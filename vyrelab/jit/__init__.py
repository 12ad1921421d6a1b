"""`jit`. The package imports this at once, so that `vl.jit` is always the function; the compiler waits."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from vyrelab.errors import InputTypeError

if TYPE_CHECKING:
    from vyrelab.runtime.devices import DeviceLike


def jit(fn: Callable[..., Any] | None = None, /, *, device: DeviceLike = None, **options: Any) -> Any:
    """`fn`, fused and run on a device. `options` are those of `plan_fusion`; the limits are the device's.

    It is traced again when a shape or a type changes, or the value of any other argument or of anything that it
    captures. To vary a number without that, pass it as a 0-dimensional array.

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
        return functools.partial(jit, device=device, **options)
    if not callable(fn):
        raise InputTypeError(f"Expected a function, got {type(fn).__name__}.", "Write vl.jit(fn), then call that.")
    if unknown := set(options).difference(list(inspect.signature(plan_fusion).parameters)[1:]):
        raise InputTypeError(f"jit has no option {unknown.pop()}=.", "Use device=, or an option of vl.plan_fusion.")
    return Jitted(fn, device, options)
