"""The NumPy tracer. Importing it registers how each supported call is traced."""

from typing import Any

import numpy as np

from vyrelab.frontend.numpy import (
    assembly,
    calculus,
    contractions,
    creation,
    elementwise,
    host,  # noqa: F401
    indexing,
    nans,
    products,
    reductions,
    scatters,
    searching,
    shapes,
    softmaxes,  # noqa: F401
    statistics,
    subscripts,  # noqa: F401
    writing,
)
from vyrelab.frontend.numpy.dispatch import CALLS

_TOPICS = {
    "elementwise": [elementwise],
    "reductions": [reductions, nans],
    "shapes": [shapes, assembly],
    "indexing": [indexing, writing, scatters],
    "products": [products, contractions],
    "calculus": [calculus],
    "searching": [searching],
    "statistics": [statistics],
    "creation": [creation],
}
_LINALG = "norm", "matrix_power"


def supported_calls() -> dict[str, list[str]]:
    """The names of NumPy's functions that can be traced, by topic. docs/numpy.md is checked against this."""
    topics = {}
    for topic, modules in _TOPICS.items():
        names = [module.__name__ for module in modules]
        calls: list[Any] = [call for call, how in CALLS.items() if how.func.__module__ in names and callable(call)]
        calls = [call for call in calls if not isinstance(call, type)]
        calls += elementwise.UFUNCS if elementwise in modules else ()
        public = {name for call in calls if getattr(np, name := call.__name__, None) is call}
        topics[topic] = sorted(public | {f"linalg.{name}" for name in _LINALG if getattr(np.linalg, name) in calls})
    return topics
