"""Closeness of every node through the NetworkX backend, conversion included, beside NetworkX's own.

    VYRELAB_GRAPHS=folder python benchmarks/networkx_backend.py [--repeats 5]

The folder holds PGPgiantcompo.mtx. Every call converts and uploads the graph anew. The first also imports the backend,
opens the device and compiles the shaders, and is given apart from the median of the rest. NetworkX runs once.
"""

import argparse
import os
import statistics
import time
from pathlib import Path

import networkx as nx
from scipy.io import mmread

import vyrelab as vl

FILE = "PGPgiantcompo.mtx"


def timed(graph: nx.Graph, backend: str) -> tuple[float, dict[int, float]]:
    start = time.perf_counter()
    closeness = nx.closeness_centrality(graph, backend=backend)
    return time.perf_counter() - start, closeness


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    path = Path(os.environ.get("VYRELAB_GRAPHS", ""), FILE)
    if not path.exists():
        parser.error(f"set VYRELAB_GRAPHS to a folder that holds {FILE}")
    graph = nx.from_scipy_sparse_array(mmread(path))
    nx.config.cache_converted_graphs = False

    seconds, results = zip(*(timed(graph, "vyrelab") for _ in range(1 + arguments.repeats)), strict=True)
    theirs, expected = timed(graph, "networkx")
    if any(result != expected for result in results):
        raise SystemExit("The backend's closeness differs from NetworkX's")

    print(f"{FILE}: {len(graph):,} nodes, {graph.number_of_edges():,} edges, on {vl.device()}")
    print(f"{'NetworkX ' + nx.__version__:20} {theirs:8.3f} s")
    for name, ours in ("vyrelab, first call", seconds[0]), ("vyrelab, later calls", statistics.median(seconds[1:])):
        print(f"{name:20} {ours:8.3f} s {theirs / ours:8.1f} times as fast")


if __name__ == "__main__":
    main()
