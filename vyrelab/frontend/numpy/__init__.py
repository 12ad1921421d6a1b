"""The NumPy tracer. Importing it registers how each supported call is traced."""

from typing import Any

import numpy as np

from vyrelab.frontend.numpy import (
    creation,
    elementwise,
    host,  # noqa: F401
    indexing,
    products,
    reductions,
    scatters,
    shapes,
    subscripts,  # noqa: F401
    writing,
)
from vyrelab.frontend.numpy.dispatch import CALLS

_TOPICS = {
    "elementwise": [elementwise],
    "reductions": [reductions],
    "shapes": [shapes],
    "indexing": [indexing, writing, scatters],
    "products": [products],
    "creation": [creation],
}


def supported_calls() -> dict[str, list[str]]:
    """The names of NumPy's functions that can be traced, by topic. docs/numpy.md is checked against this."""
    topics = {}
    for topic, modules in _TOPICS.items():
        names = [module.__name__ for module in modules]
        calls: list[Any] = [call for call, how in CALLS.items() if how.func.__module__ in names and callable(call)]
        calls += elementwise.UFUNCS if elementwise in modules else ()
        public = {call.__name__ for call in calls if getattr(np, call.__name__, None) is call}
        topics[topic] = sorted(public | ({"linalg.norm"} if np.linalg.norm in calls else set()))
    return topics
