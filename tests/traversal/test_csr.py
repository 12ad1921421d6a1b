import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

from vyrelab.errors import InputError, InputTypeError, LimitError, UnknownNameError
from vyrelab.traversal import sorting
from vyrelab.traversal.csr import CsrGraph


def triples(graph):
    """By way of the arrays, so that it does not rest on to_pandas."""
    sources = np.repeat(np.arange(graph.node_count), np.diff(graph.offsets))
    return {
        (graph.labels[source], graph.labels[target], kind)
        for arc, (source, target) in enumerate(zip(sources, graph.targets, strict=True))
        for kind in (graph.kinds and graph._kinds_in(graph._arcs.kinds_between(source, target))) or [None]
    }


@pytest.mark.parametrize("kind_count", [0, 3, 32, 33, 200])
@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("spread", [1, 10**11])
def test_builds_agree_with_sets(kind_count, directed, spread, monkeypatch):
    monkeypatch.setattr(sorting, "CHUNK", 64)
    random = np.random.default_rng(kind_count)
    sources, targets = (random.integers(-10, 20, (2, 1500)) * spread).tolist()
    kinds = (np.arange(1500) % kind_count).tolist() if kind_count else None
    graph = CsrGraph.from_edges(sources, targets, kinds, directed)
    forth = set(zip(sources, targets, kinds or [None] * 1500, strict=True))
    back = {(target, source, kind) for source, target, kind in forth}
    expected = forth if directed else forth | back
    assert triples(graph) == expected
    assert graph.edge_count == len({edge[:2] for edge in expected})
    assert triples(graph._reversed) == (back if directed else expected)
    assert triples(graph._both_ways) == forth | back
    assert graph.to_scipy().has_sorted_indices
    if kind_count:
        for view in graph, graph._reversed, graph._both_ways:
            rows, columns = view.to_scipy(allow=[0, 2]).nonzero()
            followed = set(zip(view.labels[rows], view.labels[columns], strict=True))
            assert followed == {edge[:2] for edge in triples(view) if edge[2] in (0, 2)}


@pytest.mark.parametrize("distinct_masks", [3, 1 << 16])
def test_masks_too_wide_to_pack_survive_transposing(distinct_masks):
    random = np.random.default_rng(0)
    node_count, arc_count = 1 << 24, 40_000
    sources, targets = random.integers(node_count, size=(2, arc_count), dtype=np.uint32)
    masks = random.choice(random.integers(1 << 32, size=distinct_masks, dtype=np.uint32), arc_count)
    pairs, sorted_masks = sorting._sorted_pairs(node_count, sources, targets, masks, mirror=True)
    found = zip((pairs >> 25).tolist(), (pairs % (1 << 25)).tolist(), sorted_masks.tolist(), strict=True)
    edges = np.stack([sources, targets, masks], axis=1)
    assert list(found) == sorted(map(tuple, np.concatenate([edges, edges[:, [1, 0, 2]]]).tolist()))


def test_raw_arrays_keep_their_order_and_duplicates():
    graph = CsrGraph(3, [0, 3, 3, 3], [2, 1, 2], [1, 0, 1 << 31])
    assert graph.targets.tolist() == [2, 1, 2]
    assert graph._reversed.kind_masks.tolist() == [0, 1, 1 << 31]
    assert graph._both_ways.kind_masks.tolist() == [0, 1 << 31 | 1, 0, 1 << 31 | 1]
    assert CsrGraph(2, [], []).offsets.tolist() == [0, 0, 0]
    assert CsrGraph(0, [0], [])._both_ways.node_count == 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((2, [0, 1], [1]), InputError, "3 offsets for 2 nodes, got 2"),
        ((2, [], [1]), InputError, "got 0"),
        ((2, [1, 1, 1], [1]), InputError, "start at 0"),
        ((2, [0, 2, 1], [1]), InputError, r"offsets\[2\] = 1 after 2"),
        ((2, [0, 1, 2], [1]), InputError, "last offset"),
        ((2, [0, 1, 1], [2]), InputError, r"targets\[0\] = 2"),
        ((2, [0, 1, 1], [-1]), InputError, "= -1"),
        ((2, [0, 1, 1], [1 << 32]), InputError, "4294967296"),
        ((2, [0, 1, 1], [0.5]), InputTypeError, "float64"),
        ((2, [0, 1, 1], [[1]]), InputError, "one dimension"),
        ((2, [0, 1, 1], [1], [1, 1]), InputError, "1 kind_masks, got 2"),
        ((2.0, [], []), InputTypeError, "node_count"),
        ((10**12, [], []), LimitError, "1,000,000,000,000 nodes"),
    ],
)
def test_bad_arrays_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        CsrGraph(*arguments)


def test_a_graph_cannot_change():
    targets = np.array([1], np.uint32)
    graph = CsrGraph(2, [0, 1, 1], targets, [3])
    targets[0] = 0
    for copy in graph, pickle.loads(pickle.dumps(graph)):
        assert copy.targets.tolist() == [1]
        for array in copy.offsets, copy.targets, copy.kind_masks:
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.flags.writeable = True
    with pytest.raises(AttributeError):
        graph.targets = targets


def test_fingerprints_follow_what_the_device_holds():
    graph = CsrGraph(2, [0, 1, 1], [1])
    assert (
        graph._arcs.fingerprint
        == CsrGraph.from_edges(["a"], ["b"])._arcs.fingerprint
        == "5e632f5bb75cb0562861ec548bf77875"
    )
    others = CsrGraph(2, [0, 1, 1], [0]), CsrGraph(2, [0, 1, 1], [1], [2]), CsrGraph(3, [0, 1, 1, 1], [1])
    assert len({it._arcs.fingerprint for it in (graph, graph._reversed, *others)}) == 5


@pytest.mark.parametrize(
    ("sources", "targets", "labels"),
    [
        ([5000000000, -3], [-3, 12], [-3, 12, 5000000000]),
        (np.array([2**64 - 1], np.uint64), np.array([-1]), [-1, 2**64 - 1]),
        (np.array([-128] * 200, np.int8), np.array([127] * 200, np.int8), [-128, 127]),
        ([2**53 + 1, 0.5], [2**53, 0.5], [0.5, 2**53, 2**53 + 1]),
        ([1, "1"], ["1", 2], [1, "1", 2]),
        ([(1, 0)], [(0, 1)], [(0, 1), (1, 0)]),
        (pd.Categorical(["z"], ["z", "unused"]), pd.Series(["a"], index=[9]), ["a", "z"]),
        (pd.array([3], "Int64"), range(1), [0, 3]),
        (np.array([1], ">i4"), np.array([2**40], ">i8"), [1, 2**40]),
        ([], [], []),
    ],
)
def test_labels_are_kept_and_sorted_where_they_can_be(sources, targets, labels):
    graph = CsrGraph.from_edges(sources, targets)
    assert graph.labels.tolist() == labels
    assert triples(graph) == {(source, target, None) for source, target in zip(sources, targets, strict=True)}
    assert [graph._positions(label, "sources")[0] for label in labels] == list(range(len(labels)))
    assert graph._positions(labels, "sources").tolist() == list(range(len(labels)))


@given(st.lists(st.tuples(*[st.integers(-3, 3) | st.integers() | st.text(max_size=2)] * 2), max_size=8))
def test_any_mixture_of_labels(edges):
    graph = CsrGraph.from_edges([edge[0] for edge in edges], [edge[1] for edge in edges])
    assert triples(graph) == {(*edge, None) for edge in edges}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, None], [2, 3]), "sources have a missing value at position 1"),
        (([1], [2], [float("nan")]), "kinds have a missing"),
        (([1, 2], [2]), "2 sources but 1 targets"),
        (([1], [2], []), "1 sources but 0 kinds"),
        (("ab", "cd"), "sequence of sources"),
        (({1, 2}, [1, 2]), "no order"),
        ((np.zeros((2, 2)), [1, 2]), "one dimension"),
        (([[1]], [2]), "cannot be labels"),
        (([1], [2], None, "no"), "True or False"),
    ],
)
def test_bad_edges_are_refused(arguments, message):
    with pytest.raises((InputError, InputTypeError), match=message):
        CsrGraph.from_edges(*arguments)


@pytest.mark.parametrize(
    ("labels", "asked", "message"),
    [
        ([10, 20], 15, "sources: the graph has no 15"),
        ([10, 20], [10, 15, 10**30], "no 15, 1000"),
        ([10, 20], 10.5, "no 10.5"),
        ([10, 20], None, "no None"),
        ([1, 2], "1", "Did you mean 1[?]"),
        (["08860123", "x"], 8860123, "Did you mean '08860123'"),
        (["os.system", "x"], "os.sytem", "Did you mean 'os.system'"),
        ([1, 2], (1, 2), "pass a list"),
        ([0, 1], np.array([True]), "a flag for each of the 2"),
        ([0, 1], True, "a flag for each of the 2"),
    ],
)
def test_unknown_labels_are_named(labels, asked, message):
    with pytest.raises(UnknownNameError, match=message):
        CsrGraph.from_edges(labels[:1], labels[1:])._positions(asked, "sources")


@pytest.mark.parametrize("several", [[1, 2], {1, 2}, range(1, 3), np.array([1, 2], np.uint8), pd.Series([1.0, 2.0])])
def test_several_labels(several):
    assert CsrGraph(3, [], [])._positions(several, "sources").tolist() == [1, 2]


def test_kinds_are_labels_and_masks_are_bits():
    graph = CsrGraph.from_edges([0, 0], [1, 2], [4, 1])
    assert (graph._allowed(4), graph._allowed([1, 4]), graph._allowed([]), graph._allowed(None, 4)) == (2, 3, 0, 4)
    with pytest.raises(UnknownNameError, match="allow: the graph has no 2"):
        graph._allowed(2)
    with pytest.raises(InputError, match="Both"):
        graph._allowed(1, 1)
    with pytest.raises(InputError, match="allow_mask"):
        graph._allowed(None, -1)
    with pytest.raises(InputError, match="no named kinds"):
        CsrGraph(1, [], [])._allowed("calls")
    with pytest.raises(LimitError, match="33 kinds"):
        CsrGraph.from_edges([0] * 33, [1] * 33, range(33))._allowed(None, 1)
