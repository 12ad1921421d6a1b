"""The wait for a first answer, a pattern beside a plain search, and the summaries of matched calls.

    python benchmarks/questions.py [--scale 22] [--only first pattern summaries]

Levels and predecessors are checked against the reference. The summaries are those of crafty.vfg, and are left out
unless VYRELAB_GRAPHS names a folder that holds it.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import vyrelab as vl
from vyrelab.runtime.opening import backend_of

PATTERNS = "0* 1* 2*", "(0|1)* 2 (1|3)* 0", "0 1+"  # of three states each
MATCHED = "call_i", "ret_i"


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def require(same: bool, what: str) -> None:
    if not same:
        raise SystemExit(f"{what} differ from the reference's")


def first_answer(scale: int) -> None:
    """Each sample is of a graph that nothing has read yet. Shaders are compiled once a process, and timed apart."""
    compiling, _ = timed(lambda: vl.bfs(vl.uniform_graph(1 << 13, 16 << 13, directed=True), 0).predecessors)
    samples = []
    for seed in range(3):
        graph = vl.uniform_graph(1 << scale, 16 << scale, directed=True, seed=seed)
        searching, result = timed(partial(vl.bfs, graph, 0))
        finding, parents = timed(partial(getattr, result, "predecessors"))
        samples.append((searching, finding))
    require(np.array_equal(parents, vl.bfs(graph, 0, device="reference").predecessors), "The predecessors")
    search, predecessors = np.median(samples, axis=0)
    print(f"{graph}: first search {search:.3f} s, predecessors {predecessors:.3f} s; compiling {compiling:.3f} s")


def patterns(scale: int) -> None:
    graph = vl.kronecker_graph(scale, kinds=4)
    sources = np.random.default_rng(1).choice(np.flatnonzero(np.diff(graph.offsets) > 16), 16).tolist()

    def median_ms(pattern: str | None) -> float:
        search = partial(vl.bfs, graph, pattern=pattern)
        require(np.array_equal(search(sources[0]).levels, search(sources[0], device="reference").levels), "The levels")
        backend_of(vl.device()).warm_up(partial(search, sources[0]))
        return 1e3 * float(np.median([timed(partial(search, source))[0] for source in sources]))

    print(f"{graph}: a plain search {(plain := median_ms(None)):.3f} ms of wall time")
    for pattern in PATTERNS:
        print(f"  {pattern!r}: {(ms := median_ms(pattern)):.3f} ms, {ms / plain:.2f} times that", flush=True)


def summaries(_scale: int) -> None:
    if not (path := Path(os.environ.get("VYRELAB_GRAPHS", ""), "crafty.vfg")).exists():
        return
    search = partial(vl.bfs, vl.read_graph(path, kind=2, site=3), 6000, matched=MATCHED, device="reference")
    firsts = []
    for _ in range(5):
        vl.clear_caches()
        firsts.append(timed(search)[0])
    later, result = timed(search)
    if result.reached_count != 61_134:
        raise SystemExit(f"{result.reached_count:,} nodes were reached, and a plain solver reaches 61,134")
    print(f"crafty.vfg: summaries and a search {np.median(firsts):.2f} s; a later search {1e3 * later:.1f} ms")


def main() -> None:
    parts = {"first": first_answer, "pattern": patterns, "summaries": summaries}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=int, default=22)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    print(vl.device())
    for name in arguments.only:
        parts[name](arguments.scale)


if __name__ == "__main__":
    main()
