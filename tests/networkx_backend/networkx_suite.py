"""Run NetworkX's own tests of the backend's functions, and fail unless each function was really called.

    python tests/networkx_backend/networkx_suite.py [pytest's options]

It needs a process of its own, because NetworkX's test mode reroutes every call.
"""

import contextlib
import functools
import os
import sys
import tempfile
from collections import Counter

import pytest

from vyrelab.networkx_backend import interface
from vyrelab.networkx_backend.info import FUNCTIONS

MODULES = [
    "algorithms.centrality.tests.test_closeness_centrality",
    "algorithms.centrality.tests.test_harmonic_centrality",
    "algorithms.shortest_paths.tests.test_generic",
    "algorithms.shortest_paths.tests.test_unweighted",
    "algorithms.tests.test_dag",
    "algorithms.tests.test_distance_measures",
    "algorithms.traversal.tests.test_bfs",
    "generators.tests.test_ego",
]


def counting(function, calls):
    @functools.wraps(function)
    def counted(*args, **kwargs):
        calls[function.__name__] += 1
        return function(*args, **kwargs)

    return counted


def main():
    os.environ.update(NETWORKX_TEST_BACKEND="vyrelab", NETWORKX_FALLBACK_TO_NX="True")
    calls = Counter()
    for name in FUNCTIONS:
        setattr(interface, name, counting(getattr(interface, name), calls))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # away from this project's pytest settings
        status = pytest.main(["-q", "--pyargs", *(f"networkx.{module}" for module in MODULES), *sys.argv[1:]])
    print(f"{calls.total():,} calls went through the backend.")
    if missed := [name for name in FUNCTIONS if not calls[name]]:
        sys.exit(f"Never called: {', '.join(missed)}.")
    sys.exit(status)


if __name__ == "__main__":
    main()
