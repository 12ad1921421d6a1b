import os
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

from tests.traversal.searches import TUNED, random_edges, random_options, some_nodes
from vyrelab.errors import InputError, InputTypeError, LimitError, UnknownNameError, UnsupportedError, VyrelabWarning
from vyrelab.ir.limits import Limits
from vyrelab.runtime import devices
from vyrelab.runtime.opening import backend_of
from vyrelab.traversal.batch import bfs_batch
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.generators import grid_graph, kronecker_graph
from vyrelab.traversal.readers import read_graph

WITH_LEVELS = [*TUNED, "persistent"]
each_strategy = pytest.mark.parametrize("strategy", WITH_LEVELS)


def test_random_searches_agree_with_scipy(device, long):
    for seed in range(300 if long else 14 if device.kind == "software" else 50):
        # "persistent" compiles its programs for each size of graph.
        strategies = ["auto"] if device.kind == "reference" else TUNED if seed % 8 else WITH_LEVELS
        random = np.random.default_rng(seed)
        edges = random_edges(random, 60_000 if long else 12_000)
        graph = edges.graph()
        for _ in range(2):
            sources, options = some_nodes(random, edges, random.choice([1, 1, 5, 3000])), random_options(random, edges)
            levels, iterations, converged = edges.answer(sources, **options)
            tables = []
            for strategy in strategies:
                result = bfs(graph, sources, strategy=strategy, device=device, **options)
                case = f"seed {seed}, {strategy}"
                np.testing.assert_array_equal(result.levels, levels, case)
                assert (result.iterations, result.converged) == (iterations, converged), case
                assert (result.changed, result.reached_count) == (levels.max() > 0, (levels >= 0).sum()), case
                tables.append(result.per_level()[["frontier", "edges"]].to_numpy())
            np.testing.assert_array_equal(tables[0][:, 0], np.bincount(levels[levels >= 0]))
            expected = bfs(graph, sources, device="reference", **options).per_level().edges
            assert all(np.array_equal(table[:, 1], expected) for table in tables), f"seed {seed}"


@each_strategy
def test_faults_that_other_libraries_have_shipped(device, strategy, tmp_path):
    def levels(graph, sources):
        return bfs(graph, sources, strategy=strategy, device=device).levels.tolist()

    def read(name, text):
        (tmp_path / name).write_text(text)
        return read_graph(tmp_path / name)

    assert levels(CsrGraph(4, [0, 1, 2, 2, 2], [1, 2]), 3) == [-1, -1, -1, 0]
    with pytest.raises(UnknownNameError, match="15"):
        levels(CsrGraph.from_edges([10], [20]), 15)
    assert levels(CsrGraph.from_edges(range(5), [1, 2, 3, 4, 0], directed=False), [2, 2]) == [2, 1, 0, 1, 2]
    assert levels(CsrGraph.from_edges([5_000_000_000, -3], [-3, 12]), 5_000_000_000) == [1, 2, 0]
    assert levels(read("one_based.txt", "1 2\n2 3\n"), 1) == [0, 1, 2]
    matrix = csr_array((3, 3))
    matrix.indptr, matrix.indices, matrix.data = np.int64([0, 1, 2, 2]), np.int64([1, 2]), np.array([1.0, 0.0])
    assert levels(CsrGraph.from_scipy(matrix), 0) == [0, 1, 2]
    market = "%%MatrixMarket matrix coordinate pattern {}\n4 4 2\n2 1\n3 2\n"
    assert levels(read("general.mtx", market.format("general")), 1) == [0, -1, -1, -1]
    assert levels(read("symmetric.mtx", market.format("symmetric")), 1) == [0, 1, 2, -1]
    assert levels(read("odd.txt", "007 NA\nNA 7\n7 null\n"), "007") == [0, 2, 1, 3]


@each_strategy
def test_nothing_to_do(device, strategy):
    def summary(graph, sources, **options):
        result = bfs(graph, sources, strategy=strategy, device=device, **options)
        return result.levels.tolist(), result.iterations, result.changed, result.converged

    pair = CsrGraph(2, [0, 1, 1], [1])
    assert summary(CsrGraph(0, [], []), []) == ([], 1, False, True)
    assert summary(pair, []) == ([-1, -1], 1, False, True)
    assert summary(pair, [], max_iters=0) == ([-1, -1], 0, False, False)
    assert summary(pair, 0, max_iters=0) == ([0, -1], 0, False, False)
    assert summary(pair, 0, max_iters=1) == ([0, 1], 1, True, False)
    assert summary(pair, 0, max_iters=2) == summary(pair, 0, max_iters=1 << 40) == ([0, 1], 2, True, True)
    assert summary(pair, 0, targets=0) == ([0, -1], 0, False, False)
    assert summary(pair, 0, avoid=0) == summary(pair, 0, allow_mask=2) == ([0, -1], 1, False, True)


@each_strategy
@pytest.mark.parametrize("bit", [1, 1 << 15, 1 << 31])
def test_raw_masks_of_every_width(device, strategy, bit):
    graph = CsrGraph(5, [0, 5, 5, 5, 5, 5], [1, 2, 3, 4, 4], [bit, 2, 0, 4, bit | 2])
    for mask, reached in (None, [1, 2, 4]), (bit, [1, 4]), (2, [2, 4]), (0, []):
        result = bfs(graph, 0, allow_mask=mask, strategy=strategy, device=device)
        assert np.flatnonzero(result.reached).tolist() == [0, *reached]


@each_strategy
def test_more_kinds_than_a_mask_has_bits(device, strategy):
    """Leaf v hangs from node 70 by kind v, and leaf 0 by kind 69 too."""
    graph = CsrGraph.from_edges([70] * 71, [*range(70), 0], [*range(70), 69])
    for allow, reached in ([1, 33], [1, 33]), (69, [0, 69]), ([], []):
        result = bfs(graph, 70, allow=allow, strategy=strategy, device=device)
        assert np.flatnonzero(result.reached).tolist() == [*reached, 70]


@pytest.mark.parametrize("strategy", TUNED)
def test_a_star_past_the_loop_count_of_old_mesa(device, strategy):
    leaves = 300_000
    star = CsrGraph.from_edges(np.zeros(leaves, int), np.arange(1, leaves + 1), directed=False)
    levels = bfs(star, leaves, strategy=strategy, device=device).levels
    assert (levels[0], levels[leaves]) == (1, 0)
    assert (levels[1:leaves] == 2).all()


@pytest.mark.parametrize("strategy", ["auto", "narrow"])
def test_a_path_past_the_loop_count_of_old_mesa(device, strategy):
    result = bfs(grid_graph(1, 100_000), 0, strategy=strategy, device=device)
    np.testing.assert_array_equal(result.levels, np.arange(100_000))
    assert (result.iterations, result.converged) == (100_000, True)


def test_forward_or_changed_gives_reached_and_no_levels(device):
    graph = CsrGraph.from_edges(["a", "b", "c", "e"], ["b", "c", "d", "a"])
    options = {"avoid": "c", "strategy": "forward_or_changed", "device": device}
    result, batch = bfs(graph, "a", **options), bfs_batch(graph, ["a", "d"], **options)
    assert (result.to_frame().node.tolist(), result.changed, result.converged) == (["a", "b", "c"], True, True)
    assert batch.reached.astype(int).tolist() == [[1, 1, 1, 0, 0], [0, 0, 0, 1, 0]]
    assert result.profile().device == device
    for ask in (
        lambda: result.levels,
        lambda: result.path_to("b"),
        result.layers,
        result.per_level,
        lambda: batch.distance_sums,
        lambda: bfs_batch(graph, ["a"], levels=True, **options),
    ):
        with pytest.raises(UnsupportedError, match="gives no levels"):
            ask()


PUBLISHED = [
    ("NY.gr.xz", {}, None, 1, (264_346, 619, 90_771_609)),
    ("NE.gr.xz", {}, None, 1, (1_524_453, 1_108, 898_295_887)),
    ("4.gr", {}, None, 1, (13, 1, 12)),
    ("PGPgiantcompo.mtx", {}, None, 1144, (10_680, 12, 47_249)),
    ("west0067.mtx", {}, None, 10, (67, 5, 196)),
    ("zenios.mtx", {}, None, 1436, (318, 28, 3_489)),
    ("as20graph.txt", {}, None, 701, (6_474, 5, 13_726)),
    ("p2p-Gnutella08.txt.gz", {}, None, 5831, (6_028, 16, 30_797)),
    ("out.opsahl-powergrid", {}, None, 2847, (4_941, 32, 83_425)),
    ("asoiaf-book1-edges.csv", {}, None, "Eddard-Stark", (187, 4, 330)),
    ("cfg_edge.facts", {}, None, "Start(bb0[0])", (45_912, 1_007, 30_263_948)),
    ("routes.dat", {"source": 2, "target": 4}, None, "FRA", (3_378, 8, 8_465)),
    ("routes.dat", {"source": 2, "target": 4, "kind": 0}, ["LH", "UA"], "FRA", (561, 5, 999)),
    ("wn18rr-train.txt", {"source": 0, "kind": 1, "target": 2}, None, "08860123", (15_549, 21, 114_829)),
    ("wn18rr-train.txt", {"source": 0, "kind": 1, "target": 2}, "_has_part", "08860123", (36, 3, 74)),
    ("umls-train.txt", {"source": 0, "kind": 1, "target": 2}, None, "pathologic_function", (132, 4, 214)),
]


@pytest.mark.skipif("VYRELAB_GRAPHS" not in os.environ, reason="VYRELAB_GRAPHS names no folder of graph files")
@pytest.mark.parametrize(("name", "columns", "allow", "source", "answer"), PUBLISHED, ids=[row[0] for row in PUBLISHED])
def test_published_graphs(device, long, name, columns, allow, source, answer):
    graph = read_graph(Path(os.environ["VYRELAB_GRAPHS"], name), **columns)
    slow = answer[1] > 100 and device.kind != "gpu" and not long  # a pass over the whole graph for each level
    for strategy in ["auto", "narrow"] if slow else WITH_LEVELS:
        levels = bfs(graph, source, allow, strategy=strategy, device=device).levels
        assert ((levels >= 0).sum(), levels.max(), levels[levels >= 0].sum()) == answer, strategy
    if not slow:
        assert bfs(graph, source, allow, strategy="forward_or_changed", device=device).reached_count == answer[0]
    batch = bfs_batch(graph, [source], allow=allow, device=device)
    assert (batch.reached_counts[0], batch.iterations[0] - 1, batch.distance_sums[0]) == answer


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"graph": [(1, 2)]}, InputTypeError, "CsrGraph"),
        ({"sources": None}, InputTypeError, "sources"),
        ({"avoid": ["x"]}, UnknownNameError, "avoid.*'x'"),
        ({"targets": "x"}, UnknownNameError, "targets.*'x'"),
        ({"targets": []}, InputError, "targets is empty"),
        ({"allow": "cals"}, UnknownNameError, "'cals'"),
        ({"allow": "calls", "allow_mask": 1}, InputError, "Both"),
        ({"direction": "up"}, UnknownNameError, "direction 'up'"),
        ({"strategy": ["push"]}, UnknownNameError, "strategy"),
        ({"max_iters": -1}, InputError, "max_iters"),
        ({"max_iters": 1.5}, InputTypeError, "max_iters"),
    ],
)
def test_refusals(options, error, words):
    with pytest.raises(error, match=words):
        bfs(**{"graph": CsrGraph.from_edges(["a"], ["b"], ["calls"]), "sources": "a", **options})


def test_a_graph_past_the_limits_is_noticed_before_any_upload(adapter, monkeypatch):
    small, graph = devices.device(adapter, Limits(binding_bytes=1 << 16)), kronecker_graph(11)
    uploaded = backend_of(small).uploaded_bytes
    with pytest.raises(LimitError, match="65,536"):
        bfs(graph, 0, device=small)
    monkeypatch.delenv("VYRELAB_DEVICE", raising=False)
    monkeypatch.setattr(devices, "devices", lambda: [small])
    with pytest.warns(VyrelabWarning, match="65,536"):
        assert bfs(graph, 0).device.kind == "reference"
    assert backend_of(small).uploaded_bytes == uploaded
