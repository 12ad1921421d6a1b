"""The NumPy tracer. Importing it registers how each supported call is traced."""

import numpy as np

from vyrelab.frontend.numpy import creation, elementwise, indexing, products, reductions, shapes
from vyrelab.frontend.numpy.traced_array import CALLS


def supported_calls() -> dict[str, list[str]]:
    """The names of the calls that can be traced, by topic. docs/numpy.md is checked against this."""
    topics = {}
    for module in (elementwise, reductions, shapes, indexing, products, creation):
        calls = [call for call, how in CALLS.items() if how.func.__module__ == module.__name__ and callable(call)]
        calls += elementwise.UFUNCS if module is elementwise else ()
        names = {"linalg.norm" if call is np.linalg.norm else call.__name__ for call in calls}
        topics[module.__name__.rpartition(".")[2]] = sorted(names)
    return topics
