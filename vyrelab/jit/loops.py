"""`loop`, inside a traced function or by itself."""

import copy
import operator
from collections.abc import Callable
from typing import Any

from vyrelab.errors import InputError, InputTypeError
from vyrelab.frontend.numpy.loops import traced_loop
from vyrelab.frontend.numpy.recorder import ACTIVE
from vyrelab.ir.trees import map_leaves
from vyrelab.jit.calls import Jitted

MOST_STEPS = (1 << 31) - 1


def loop(step: Callable[[Any], Any], state: Any, steps: int, until: Callable[[Any], Any] | None = None) -> Any:
    """The state after `steps` turns of `state = step(state)`, or after the first turn that leaves `until(state)` true.

    `state` is an array, or tuples, lists and dicts of arrays and numbers, and is left unchanged. `step` is traced once,
    so it can have no break, and no Python runs between steps.

    >>> import numpy as np, vyrelab as vl
    >>> x = np.float32([4, 9])
    >>> vl.loop(lambda r: (r + x / r) / 2, x, 100, until=lambda r: (abs(r * r - x) < 1e-6).all())
    array([2., 3.], dtype=float32)
    """
    if not callable(step) or not (until is None or callable(until)) or not hasattr(steps, "__index__"):
        raise InputTypeError("vl.loop got arguments of the wrong kinds.", "Pass a function, a state and an integer.")
    if not 0 <= (steps := operator.index(steps)) <= MOST_STEPS:
        raise InputError(f"vl.loop cannot take {steps:,} steps.", f"Pass from 0 to {MOST_STEPS:,}.")
    if not steps:
        return map_leaves(state, lambda leaf, _: copy.copy(leaf))
    if recorder := ACTIVE.get():
        return traced_loop(recorder, step, state, steps, until)
    return _ALONE(step, state, steps, until)


_ALONE = Jitted(loop)
