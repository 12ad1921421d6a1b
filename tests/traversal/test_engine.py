import _thread
import gc
import pickle
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.traversal.searches import TUNED, Edges
from vyrelab.errors import LimitError
from vyrelab.ir.limits import Limits
from vyrelab.runtime import devices
from vyrelab.runtime.caches import GRAPHS, PIPELINES
from vyrelab.runtime.opening import backend_of
from vyrelab.traversal.batch import bfs_batch
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.engine import resident, search_setup as engine
from vyrelab.traversal.engine.batch import BatchSearch
from vyrelab.traversal.generators import grid_graph, kronecker_graph, uniform_graph


@pytest.fixture(scope="module")
def skewed():
    return kronecker_graph(13, kinds=4)


def hub_of(graph):
    return int(np.diff(graph.offsets).argmax())


def expected(graph, source, **options):
    return bfs(graph, source, device="reference", **options).levels


@pytest.mark.parametrize("limits", [None, Limits()], ids=["own limits", "WebGPU's limits"])
@pytest.mark.parametrize("directed", [False, True])
def test_auto_follows_a_graph_that_is_deep_then_wide_then_deep(adapter, limits, directed):
    tail, blob = 5000, 40_000  # each tail is longer than the log of one submission
    path = np.arange(tail)
    starts, ends = np.random.default_rng(0).integers(tail, tail + blob, size=(2, 10 * blob))
    starts, ends = np.r_[path, starts, path + tail + blob - 1], np.r_[path + 1, ends, path + tail + blob]
    edges = Edges(2 * tail + blob, starts, ends, 0 * starts, 0, directed)
    result = bfs(edges.graph(), 0, device=devices.device(adapter, limits))
    np.testing.assert_array_equal(result.levels, edges.answer([0])[0])
    table = result.per_level()
    np.testing.assert_array_equal(table.frontier, np.bincount(result.levels[result.reached]))
    assert set(table.strategy[:tail]) == set(table.strategy[-4000:]) == {"narrow"}
    assert table.strategy[table.edges.idxmax()] == "pull"
    assert "push" in set(table.strategy)


@pytest.mark.parametrize("strategy", ["push", "pull", "narrow"])
def test_a_forced_strategy_takes_every_level(adapter, skewed, strategy):
    assert set(bfs(skewed, hub_of(skewed), strategy=strategy, device=adapter).per_level().strategy) == {strategy}


@pytest.mark.parametrize("strategy", TUNED)
def test_more_hubs_side_by_side_than_a_workgroup_lists_together(adapter, strategy):
    hubs, degree = 300, 600
    graph = CsrGraph.from_edges(np.arange(hubs * degree) // degree, hubs + np.arange(hubs * degree))
    levels = bfs(graph, range(hubs), strategy=strategy, device=adapter).levels
    np.testing.assert_array_equal(levels, np.arange(graph.node_count) >= hubs)


def test_a_loop_that_the_driver_cuts_is_never_a_wrong_answer(adapter, monkeypatch):
    """Narrow is made to stay for 4,096 levels of 500 nodes each: more turns than Mesa 22.3 allows."""
    source = engine._source
    monkeypatch.setattr(engine, "_source", lambda *key: source(*key).replace("30000u", "100000000u"))
    monkeypatch.setattr(engine, "_schedule", engine._schedule.__wrapped__)
    graph = grid_graph(2500, 500)
    if backend_of(adapter).cuts_loops:
        with pytest.raises(LimitError, match="65,535"):
            bfs(graph, range(500), device=adapter)
    else:
        assert bfs(graph, range(500), device=adapter).depth == 2499


def test_limits_and_targets_stop_the_work(adapter, monkeypatch):
    gpu, graph, reads = backend_of(adapter), grid_graph(1, 50_000), []
    bfs(graph, 0, max_iters=1, device=adapter)
    read = gpu.download
    monkeypatch.setattr(gpu, "download", lambda *arguments, **options: reads.append(1) or read(*arguments, **options))
    assert bfs(graph, 0, max_iters=7, device=adapter).reached_count == 8
    assert bfs(graph, 0, targets=[3, 9], device=adapter).reached_count == 10
    assert len(reads) == 2


def test_later_queries_upload_no_edges_and_download_no_levels(adapter, skewed):
    gpu = backend_of(adapter)
    bfs(skewed, 1, device=adapter)
    uploaded, misses = gpu.uploaded_bytes, GRAPHS.misses
    for options in {"allow": [0, 1]}, {"allow_mask": 8}, {"avoid": [5, 6]}, {"direction": "in"}:
        bfs(skewed, 1, device=adapter, **options)
    assert GRAPHS.misses == misses
    assert gpu.uploaded_bytes - uploaded < 2000

    large = uniform_graph(200_000, 1000)
    downloaded, result = gpu.downloaded_bytes, bfs(large, 0, device=adapter)
    repr(result), result.per_level()
    assert gpu.downloaded_bytes - downloaded < large.node_count
    assert result.levels.nbytes < gpu.downloaded_bytes - downloaded


@pytest.mark.parametrize("kinds", [3, 40])
def test_no_search_takes_the_setup_of_a_different_one_before_it(adapter, kinds):
    random = np.random.default_rng(kinds)
    graph = CsrGraph.from_edges(*random.integers(400, size=(2, 30_000)), random.integers(kinds, size=30_000))
    changes = [{"sources": 2}, {"sources": [1, 2]}, {"allow": 0}, {"allow": 1}, {"avoid": [0]}, {"targets": [5]}]
    changes += [{"max_iters": 1}, {"strategy": "push"}, {"direction": "in"}, {"pattern": "0 1*"}, {"pattern": "1 0*"}]
    for change in [*changes, *(each for one in changes for each in ({}, one))]:
        found, right = (bfs(graph, **{"sources": 0} | change, device=each) for each in (adapter, "reference"))
        assert np.array_equal(found.levels, right.levels), change
        assert "strategy" not in change or set(found.per_level().strategy) == {"push"}


def test_another_graph_compiles_nothing_and_is_not_served_stale(adapter):
    assert bfs(CsrGraph(3, [0, 1, 2, 2], [1, 2]), 0, device=adapter).levels.tolist() == [0, 1, 2]
    misses = PIPELINES.misses
    assert bfs(CsrGraph(3, [0, 1, 2, 2], [2, 0]), 0, device=adapter).levels.tolist() == [0, -1, 1]
    assert PIPELINES.misses == misses


def test_a_result_outlives_later_queries_and_the_caches(adapter):
    graph = grid_graph(1, 9)
    results = [bfs(graph, source, device=adapter) for source in range(9)]
    GRAPHS.discard()
    backend_of(adapter).free_idle_memory()
    for source, result in enumerate(results):
        np.testing.assert_array_equal(result.levels, abs(np.arange(9) - source))


def test_repeats_give_the_same_levels(adapter, long):
    on_hardware = adapter.kind == "gpu"
    graphs = (kronecker_graph(18), grid_graph(150, 150)) if on_hardware else (kronecker_graph(12), grid_graph(30, 30))
    for graph in graphs:
        source = int(graph.targets[-1])
        levels = expected(graph, source)
        for _ in range(4000 if long else 20):
            assert np.array_equal(bfs(graph, source, device=adapter).levels, levels)


def test_two_threads_share_a_device(device, skewed):
    def check(source):
        levels = expected(skewed, source, allow=[source % 4])
        batch = bfs_batch(skewed, [source], allow=[source % 4], device=device)
        result = bfs(skewed, source, allow=[source % 4], device=device)
        return np.array_equal(result.levels, levels) and batch.reached_counts[0] == (levels >= 0).sum()

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(check, skewed.targets[::20_000].tolist()))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # an interrupt may land in a finaliser
def test_the_search_after_an_interrupt_is_right(adapter, skewed, long, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    source = hub_of(skewed)
    levels, interrupted = expected(skewed, source), 0
    bfs(skewed, source, device=adapter)
    for delay in np.random.default_rng(0).uniform(0.001, 0.02, 100 if long else 10):
        timer = threading.Timer(delay, _thread.interrupt_main)
        try:
            timer.start()
            while timer.is_alive():
                bfs(skewed, source, device=adapter)
            timer.join()
        except KeyboardInterrupt:
            interrupted += 1
        assert np.array_equal(bfs(skewed, source, device=adapter).levels, levels)
    assert interrupted


def test_reruns_leave_memory_flat(adapter, long):
    graph = kronecker_graph(9, kinds=2)

    def memory_after(reruns):
        for source in range(reruns):
            bfs(graph, source % 512, allow=0, device=adapter).to_frame()
            bfs_batch(graph, [source % 512], max_iters=1, device=adapter)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], backend_of(adapter).allocated_bytes

    memory_after(5)
    tracemalloc.start()
    try:
        (host, on_device), (host_later, on_device_later) = memory_after(10), memory_after(1000 if long else 30)
    finally:
        tracemalloc.stop()
    assert on_device_later <= on_device
    assert host_later - host < 200_000


def test_a_result_in_a_reference_cycle_leaves_its_buffer_usable(adapter):
    graph = grid_graph(1, 11)
    cycle = [bfs(graph, 0, device=adapter)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert bfs(graph, 0, device=adapter).levels.tolist() == list(range(11))


@pytest.mark.parametrize(
    ("strategy", "dropped"),
    [
        *(("auto", name) for name in ("seed", "narrow", "collect")),
        ("push", "push"),
        ("pull", "pull"),
        ("persistent", "advance"),
    ],
)
def test_a_dropped_dispatch_is_an_error_and_no_endless_search(adapter, drop, strategy, dropped):
    graph = grid_graph(9, 9)
    with drop(dropped), pytest.raises(RuntimeError, match="skipped work"):
        bfs(graph, 0, strategy=strategy, device=adapter)
    assert bfs(graph, 0, strategy=strategy, device=adapter).depth == 16


def test_rounds_end_even_if_nothing_says_so(adapter, drop):
    with drop("pause", "narrow", "collect", "push", "pull"), pytest.raises(RuntimeError, match="skipped work"):
        bfs(grid_graph(9, 9), 0, device=adapter)


@pytest.mark.parametrize("pattern", [None, ". .+"])
@pytest.mark.parametrize("dropped", ["scatter", "gather", "tally"])
def test_a_batch_with_a_dropped_dispatch_is_an_error(adapter, drop, dropped, pattern):
    with drop(dropped), pytest.raises(RuntimeError, match="skipped work"):
        bfs_batch(grid_graph(9, 9), [0, 1], pattern=pattern, device=adapter)


@pytest.mark.parametrize("pattern", [None, ".*", "(. .)*"])
def test_a_batch_that_loses_some_of_its_sources_is_an_error(adapter, monkeypatch, pattern):
    fill = BatchSearch._fill
    monkeypatch.setattr(BatchSearch, "_fill", lambda search, name, parts: fill(search, name, [parts[0][1:]]))
    with pytest.raises(RuntimeError, match="skipped work"):
        bfs_batch(grid_graph(9, 9), [[0, 1]], pattern=pattern, device=adapter)


@pytest.mark.parametrize("kinds", [0, 4, 12, 32, 300])
def test_a_graph_is_turned_round_on_the_device(adapter, monkeypatch, kinds):
    graph, gpu = kronecker_graph(12, kinds=kinds, directed=True, seed=kinds), backend_of(adapter)
    source, allow = hub_of(graph), list(graph.kinds[1::2]) or None
    on_host = bfs(pickle.loads(pickle.dumps(graph)), source, allow, direction="in", device="reference")
    monkeypatch.setattr(resident, "_SLICE", 1024)
    bfs(graph, source, strategy="push", device=adapter)
    uploaded, result = gpu.uploaded_bytes, bfs(graph, source, allow, direction="in", device=adapter)
    assert np.array_equal(result.predecessors, on_host.predecessors)
    assert gpu.uploaded_bytes - uploaded < 2 * graph.edge_count
    assert result.path_to(int(on_host.levels.argmax())) == on_host.path_to(int(on_host.levels.argmax()))
    assert "_transpose" not in vars(graph)


@pytest.mark.parametrize("dropped", ["turn", "parents"])
def test_a_dropped_pass_over_the_arcs_is_an_error(adapter, drop, dropped):
    graph = uniform_graph(50, 200, directed=True, seed=len(dropped))
    with drop(dropped), pytest.raises(RuntimeError, match="skipped work"):
        bfs(graph, 0, direction="in", device=adapter).to_frame()


@pytest.mark.parametrize("limits", [None, Limits()], ids=["own limits", "WebGPU's limits"])
def test_the_kernels_as_they_are_compiled_for_hardware(adapter, monkeypatch, limits):
    """A software adapter otherwise gets smaller workgroups, and one invocation to a span."""
    device, graph = devices.device(adapter, limits), kronecker_graph(11, kinds=3, directed=True, seed=bool(limits) + 7)
    monkeypatch.setattr(backend_of(device), "on_cpu", False)
    for options in {"direction": "in"}, {"pattern": "0* (1|2)+ 0?"}:
        result, on_host = (bfs(graph, graph.targets[-1], device=each, **options) for each in (device, "reference"))
        assert np.array_equal(result.predecessors, on_host.predecessors)
        assert result.per_level().frontier.equals(on_host.per_level().frontier)
        assert {"narrow", "pull"} <= set(result.per_level().strategy)
