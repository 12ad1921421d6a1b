"""BFS beside SciPy, igraph and a cuSPARSE loop through CuPy, with every result checked against the peers'.

    python benchmarks/traversal.py [--scale 22] [--only kron grid ...]

Peers that are not installed are left out, and so is NE.gr.xz unless VYRELAB_GRAPHS names a folder that holds it. Times
are medians over random sources that have edges. The CPU peers run first. On graphs of over 20 million arcs they take
fewer sources and run side by side, each in a forked process (so Linux only); igraph is spared the largest graph.
"""

import argparse
import multiprocessing
import os
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csgraph, csr_array

from vyrelab.runtime.backend import Stopwatch
from vyrelab.runtime.devices import Device, device
from vyrelab.runtime.opening import backend_of, clear_caches
from vyrelab.runtime.timing import clock_name
from vyrelab.traversal.batch import bfs_batch
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.engine.search import tuned_search
from vyrelab.traversal.generators import grid_graph, kronecker_graph, uniform_graph
from vyrelab.traversal.product import Product
from vyrelab.traversal.readers import read_graph

LARGE = 20_000_000
HUGE = 300_000_000

Timings = list[tuple[float, int]]  # for each source: milliseconds, and a checksum of the levels


@dataclass
class Work:
    graph: CsrGraph
    source_count: int
    allow_mask: int | None = None

    @cached_property
    def sources(self) -> list[int]:
        candidates = np.flatnonzero(np.diff(self.graph.offsets))
        return np.random.default_rng(1).choice(candidates, self.source_count, replace=False).tolist()

    def search(self, source: int, **options: Any) -> Any:
        return bfs(self.graph, self.graph.labels[source], allow_mask=self.allow_mask, **options)

    def matrix(self, dtype: type) -> csr_array:
        """The peers get the allowed arcs only, and are not charged for the filter."""
        graph = self.graph
        values = np.ones(graph.edge_count, dtype)
        if self.allow_mask is not None:
            values[graph.kind_masks & self.allow_mask == 0] = 0
        arrays = values, graph.targets.astype(np.int32), graph.offsets.astype(np.int32)
        matrix = csr_array(arrays, shape=(graph.node_count,) * 2)
        if self.allow_mask is not None:
            matrix.eliminate_zeros()
        return matrix


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run()
    return (time.perf_counter() - start) * 1e3, result


def measure(sources: list[int], run: Callable[[int], Any], levels: Callable[[int, Any], Any]) -> Timings:
    """`levels` turns what `run` returned into levels, outside the timing."""
    timings = []
    for source in sources:
        ms, result = timed(partial(run, source))
        timings.append((ms, zlib.crc32(np.ascontiguousarray(levels(source, result), np.int32))))
    return timings


def with_scipy(work: Work, sources: list[int]) -> Timings:
    def levels(source: int, result: Any) -> np.ndarray:
        parents = result[1]
        depths, above = (parents >= 0).astype(np.int32), np.where(parents < 0, source, parents)
        while (above != source).any():
            depths, above = depths + depths[above], above[above]
        return np.where((depths > 0) | (np.arange(len(depths)) == source), depths, -1)

    return measure(sources, partial(csgraph.breadth_first_order, work.matrix(np.float64)), levels)


def with_igraph(work: Work, sources: list[int]) -> Timings:
    import igraph

    def levels(_: int, result: Any) -> np.ndarray:
        order, starts, _ = result
        found = np.full(work.graph.node_count, -1)
        found[order] = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        return found

    edges = np.column_stack(work.matrix(np.int8).tocoo().coords)
    edges = edges if work.graph.directed else edges[edges[:, 0] <= edges[:, 1]]
    pairs = (zip(*part.T.tolist(), strict=True) for part in np.array_split(edges, 256))  # faster than an array
    graph = igraph.Graph(work.graph.node_count, chain.from_iterable(pairs), directed=work.graph.directed)
    return measure(sources, graph.bfs, levels)


def with_reference(work: Work, sources: list[int]) -> Timings:
    return measure(sources, lambda source: work.search(source, device="reference").levels, lambda _, levels: levels)


def with_cusparse(work: Work, sources: list[int]) -> Timings:
    """A masked sparse matrix-vector product for each level. As with ours, the levels stay on the device."""
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    matrix = csr_matrix(work.matrix(np.float32))
    matrix = matrix.T.tocsr() if work.graph.directed else matrix
    advance = cupy.ElementwiseKernel(
        "float32 pulled, int32 level",
        "int32 levels, float32 frontier",
        "frontier = pulled > 0 && levels < 0; if (frontier > 0) levels = level;",
    )

    def run(source: int) -> Any:
        levels, frontier = cupy.full(matrix.shape[0], -1, np.int32), cupy.zeros(matrix.shape[0], np.float32)
        levels[source], frontier[source], level = 0, 1, 0
        while frontier.any():
            level += 1
            advance(matrix @ frontier, level, levels, frontier)
        return levels

    run(sources[0])
    deadline = time.perf_counter() + 0.5
    while time.perf_counter() < deadline:
        run(sources[0])
    return measure(sources, run, lambda _, levels: levels.get())


def device_ms(query: Product, chosen: Device) -> float:
    """One run's time on the device, from clearing the state to the last level, with no timestamps in between."""
    tuned_search(query, backend_of(chosen), stopwatch := Stopwatch(by_name=False))
    return stopwatch.total_ms


def with_vyrelab(work: Work, chosen: Device) -> tuple[dict[str, float], list[int]]:
    search = partial(work.search, device=chosen)
    clear_caches()
    for scale in 4, 13:  # compile the shaders first, on graphs that share only their kinds with this one
        Work(kronecker_graph(scale, kinds=len(work.graph.kinds)), 1, work.allow_mask).search(0, device=chosen)
    first_call, _ = timed(lambda: search(work.sources[0]))

    def each_source(measure_ms: Callable[[int], float]) -> np.ndarray:
        backend_of(chosen).warm_up(partial(search, work.sources[0]))
        return np.array([np.median([measure_ms(source) for _ in range(3)]) for source in work.sources])

    wall = each_source(lambda source: timed(partial(search, source))[0])
    queries = {source: search(source)._product for source in work.sources}
    on_device = each_source(lambda source: device_ms(queries[source], chosen))
    downloaded = each_source(lambda source: timed(lambda: search(source).levels)[0])
    steps, checksums = zip(*((r.iterations, zlib.crc32(r.levels)) for r in map(search, work.sources)), strict=True)
    columns = {"levels": steps, "device": on_device, "us a level": 1e3 * on_device / steps, "wall": wall}
    columns |= {"with download": downloaded, "first call": first_call}
    return {name: np.median(values) for name, values in columns.items()}, list(checksums)


def time_batch(work: Work, chosen: Device, count: int) -> str:
    queries = np.random.default_rng(2).choice(np.flatnonzero(np.diff(work.graph.offsets)), count)
    run = partial(bfs_batch, work.graph, queries, device=chosen, progress=False)
    backend_of(chosen).warm_up(run)
    times, counts = zip(*(timed(lambda: run().reached_counts) for _ in range(5)), strict=True)
    singly, expected = timed(lambda: [work.search(query, device=chosen).reached_count for query in queries])
    _, components = csgraph.connected_components(work.matrix(np.int8), connection="strong")
    if not all(np.array_equal(each, np.bincount(components)[components[queries]]) for each in (*counts, expected)):
        raise SystemExit("The batch's reached counts differ from the sizes of SciPy's components")
    return f"{count:,} queries, reached counts: {np.median(times):.1f} ms of wall time; one by one {singly:,.0f} ms"


def make_works(scale: int, only: list[str] | None, source_count: int) -> dict[str, Work]:
    makers: dict[str, tuple[Callable[[], CsrGraph], int | None]] = {
        "kron": (lambda: kronecker_graph(scale), None),
        "kinds": (lambda: kronecker_graph(scale, kinds=4), 0b0011),
        "directed": (lambda: kronecker_graph(scale, directed=True), None),
        "uniform": (lambda: uniform_graph(1 << scale, 16 << scale), None),
        "kron+2": (lambda: kronecker_graph(scale + 2), None),
        "grid": (lambda: grid_graph(1024, 1024), None),
    }
    if (roads := Path(os.environ.get("VYRELAB_GRAPHS", ""), "NE.gr.xz")).exists():
        makers["NE"] = partial(read_graph, roads), None
    return {name: Work(make(), source_count, mask) for name, (make, mask) in makers.items() if name in (only or makers)}


WORKS: dict[str, Work] = {}  # global, so that forked processes have the graphs without a copy
CPU_PEERS = {"SciPy": with_scipy, "reference": with_reference} | (
    {"igraph": with_igraph} if find_spec("igraph") else {}
)


def run_cpu_peer(name: str, peer: str, source_count: int) -> Timings:
    return CPU_PEERS[peer](WORKS[name], WORKS[name].sources[:source_count])


def run_cpu_peers(sources_if_large: int) -> dict[tuple[str, str], Timings]:
    arcs = {name: work.graph.edge_count for name, work in WORKS.items()}
    jobs = [(name, peer) for name in WORKS for peer in CPU_PEERS if peer != "igraph" or arcs[name] < HUGE]
    large = [job for job in jobs if arcs[job[0]] > LARGE]
    with multiprocessing.get_context("fork").Pool() as pool:
        timings = pool.starmap(run_cpu_peer, [(*job, sources_if_large) for job in large], chunksize=1)
    alone = {job: run_cpu_peer(*job, WORKS[job[0]].source_count) for job in jobs if job not in large}
    return dict(zip(large, timings, strict=True)) | alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scale", type=int, default=22)
    parser.add_argument("--only", nargs="+", choices=["kron", "kinds", "directed", "uniform", "kron+2", "grid", "NE"])
    parser.add_argument("--sources", type=int, default=16)
    parser.add_argument("--cpu-sources", type=int, default=3, help="for the CPU peers on large graphs")
    parser.add_argument("--queries", type=int, default=1024)
    arguments = parser.parse_args()
    WORKS.update(make_works(arguments.scale, arguments.only, arguments.sources))
    peers = run_cpu_peers(arguments.cpu_sources)  # before the device is opened, which a fork would not survive

    chosen, rows = device(), {}
    if chosen.kind == "reference":
        raise SystemExit("There is no adapter to measure. `vyrelab devices` says how to get one.")
    print(f"{chosen}, {chosen.driver}; times in ms; device times by {clock_name(chosen)}", flush=True)
    for name, work in WORKS.items():
        row, checksums = with_vyrelab(work, chosen)
        if name == "kron" and arguments.queries:
            print(time_batch(work, chosen, arguments.queries), flush=True)
        if find_spec("cupy") and chosen.kind == "gpu":
            peers[name, "cuSPARSE"] = with_cusparse(work, work.sources)
        for (graph, peer), timings in peers.items():
            if graph == name:
                if [checksum for _, checksum in timings] != checksums[: len(timings)]:
                    raise SystemExit(f"{name}: the levels differ from those of {peer}")
                row[peer] = np.median([ms for ms, _ in timings])
        rows[name] = {"nodes": work.graph.node_count, "arcs": work.graph.edge_count} | row
        print(f"{name}: right;", ", ".join(f"{column} {value:.3f}" for column, value in row.items()), flush=True)
    print(pd.DataFrame.from_dict(rows, orient="index").to_string(float_format="{:.3f}".format, na_rep="-"))


if __name__ == "__main__":
    main()
