import numpy as np
import pandas as pd
import pytest

from tests.traversal.searches import TUNED, random_edges, random_filters, random_options, some_nodes
from vyrelab.errors import DeviceMemoryError, InputError, InputTypeError, LimitError, OutOfRangeError, UnknownNameError
from vyrelab.ir.limits import Limits
from vyrelab.runtime import devices
from vyrelab.runtime.opening import backend_of
from vyrelab.traversal import batch as batches
from vyrelab.traversal.batch import bfs_batch
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.generators import grid_graph, kronecker_graph, uniform_graph


@pytest.fixture(scope="module")
def graph():
    return CsrGraph.from_edges(["a", "b", "a", "d"], ["b", "c", "c", "a"], ["calls", "calls", "imports", "calls"])


def test_random_batches_agree_with_scipy(device, long):
    for seed in range(200 if long else 12):
        random = np.random.default_rng(seed)
        edges = random_edges(random, 5000 if long else 1100)
        options, keep = random_options(random, edges), bool(random.integers(2))
        own = [{"sources": some_nodes(random, edges, 3), **random_filters(random, edges)} for _ in range(12)]
        answers = [edges.answer(**(options | query)) for query in own]
        count = random.choice([1, 33, 129, 300, 1030] if device.kind != "reference" else [12])
        picks = random.integers(len(own), size=count)
        batch = bfs_batch(edges.graph(), [own[pick] for pick in picks], keep, device=device, **options)

        levels, iterations, converged = (np.array(column)[picks] for column in zip(*answers, strict=True))
        table, case = levels[:, options.get("targets", slice(None))], f"seed {seed}"
        np.testing.assert_array_equal(batch.reached_counts, (levels >= 0).sum(1), case)
        np.testing.assert_array_equal(batch.distance_sums, levels.clip(0).sum(1), case)
        np.testing.assert_array_equal(batch.iterations, iterations, case)
        np.testing.assert_array_equal(batch.converged, converged, case)
        np.testing.assert_array_equal(batch.changed, levels.max(1) > 0, case)
        np.testing.assert_array_equal(batch.reached, table >= 0, case)
        if keep:
            np.testing.assert_array_equal(batch.levels, table, case)


@pytest.mark.parametrize("strategy", [*TUNED, "persistent"])
def test_every_form_of_query(device, graph, strategy):
    queries = ["a", ["b", "d", "b"], [], {"sources": "a", "allow": None}, {"sources": "d", "avoid": "a"}]
    batch = bfs_batch(graph, queries, True, allow="calls", strategy=strategy, device=device)
    assert batch.levels.tolist() == [[0, 1, 2, -1], [1, 0, 1, 0], [-1] * 4, [0, 1, 1, -1], [1, -1, -1, 0]]
    assert batch.to_frame().sources.tolist() == [("a",), ("b", "d"), (), ("a",), ("d",)]
    assert (batch.path_to(0, "c"), batch.path_to(3, "c").kinds) == (["a", "b", "c"], [("imports",)])
    assert (len(batch), batch.device, batch[-1].reached_count) == (5, device, 2)


@pytest.mark.parametrize("make", [list, np.array, pd.Series, pd.Index, lambda labels: np.array(labels)[:, None]])
def test_a_table_of_queries_by_targets(device, graph, make):
    table = bfs_batch(graph, make(["d", "c"]), True, targets=["c", "a", "c"], device=device).table()
    assert (table.index.tolist(), table.columns.tolist()) == (["d", "c"], ["c", "a", "c"])
    assert table.to_numpy().tolist() == [[2, 1, 2], [0, -1, 0]]


def test_no_queries(device, graph):
    batch = bfs_batch(graph, [], device=device)
    assert (batch.reached.shape, len(batch.to_frame()), batch.device) == ((0, 4), 0, device)


def test_chunks_shrink_to_fit_the_device(adapter):
    graph, small = kronecker_graph(12, 4), devices.device(adapter, Limits(binding_bytes=1 << 18))
    expected = bfs_batch(graph, range(300), True, device="reference").levels
    np.testing.assert_array_equal(bfs_batch(graph, range(300), device=small).reached, expected >= 0)
    np.testing.assert_array_equal(bfs_batch(graph, range(40), True, device=small).levels, expected[:40])
    too_many_nodes = uniform_graph(20_000, 10)
    assert bfs_batch(too_many_nodes, [0, 1], device=small).reached_counts.tolist() == [1, 1]


@pytest.mark.parametrize(("most_bytes", "count"), [(400_000, 600), (200_000, 3)])
def test_chunks_shrink_when_memory_runs_out(adapter, monkeypatch, most_bytes, count):
    graph, buffer = uniform_graph(15_000, 6000), backend_of(adapter)._take

    def scarce(nbytes):
        if nbytes > most_bytes:
            raise DeviceMemoryError("The device is full.", "Free some of it.")
        return buffer(nbytes)

    monkeypatch.setattr(backend_of(adapter), "_take", scarce)
    expected = bfs_batch(graph, range(count), device="reference").to_frame()
    assert bfs_batch(graph, range(count), device=adapter).to_frame().equals(expected)


def test_deep_queries_finish_one_by_one(device):
    count = 20_000  # a batch would need a round trip for each of these levels
    batch = bfs_batch(grid_graph(1, count), [0, {"sources": 5, "avoid": 9}], True, device=device)
    assert batch.distance_sums.tolist() == [count * (count - 1) // 2, 25]
    np.testing.assert_array_equal(batch.levels[0], np.arange(count))


def test_counts_come_without_the_matrix(adapter):
    graph, gpu = uniform_graph(20_000, 5000), backend_of(adapter)
    before = gpu.downloaded_bytes
    batch = bfs_batch(graph, range(200), targets=[1, 2], device=adapter)
    assert batch.reached[[1, 2], [0, 1]].all()
    assert gpu.downloaded_bytes - before < 200 * 20_000 // 8 // 2


def test_a_long_run_shows_progress(graph, monkeypatch, capsys):
    bfs_batch(graph, ["a", "b"], device="reference")
    assert not capsys.readouterr().err
    monkeypatch.setattr(batches, "_QUIET_SECONDS", 0)
    bfs_batch(graph, ["a", "b"], device="reference", progress=False)
    assert not capsys.readouterr().err
    bfs_batch(graph, ["a", "b"], device="reference")
    assert "0/2" in capsys.readouterr().err


def test_refusals(graph):
    with pytest.raises(InputTypeError, match="list of queries"):
        bfs_batch(graph, "a")
    with pytest.raises(UnknownNameError, match=r"Query 1: .*'x'"):
        bfs_batch(graph, [["a"], ["x"]])
    with pytest.raises(InputError, match=r"Query 0: .*'max_iters'"):
        bfs_batch(graph, [{"sources": "a", "max_iters": 1}])
    with pytest.raises(LimitError, match="GiB"):
        bfs_batch(CsrGraph(100_000, [], []), range(100_000), levels=True)
    batch = bfs_batch(graph, ["a", "c"], max_iters=1, device="reference")
    assert "1 cut short by max_iters=1" in repr(batch)
    with pytest.raises(InputError, match="levels=True"):
        _ = batch.levels
    with pytest.raises(OutOfRangeError, match="no query 2"):
        batch.path_to(2, "a")


def test_the_table_tells_apart_queries_that_differ_only_in_their_options():
    graph = CsrGraph.from_edges(["a", "b"], ["b", "c"], ["calls", "imports"])
    queries = ["a", {"sources": "a", "allow": "calls"}, {"sources": "a", "avoid": "b"}]
    frame = bfs_batch(graph, queries, device="reference").to_frame()
    assert (frame.allow.tolist(), frame.avoid.tolist()) == ([None, {"calls"}, None], [(), (), ("b",)])
