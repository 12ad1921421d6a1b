import pickle
import random
import subprocess
import sys
import types
from functools import partial
from itertools import pairwise

import networkx as nx
import pytest

from vyrelab.errors import UnknownNameError
from vyrelab.networkx_backend import graphs, interface
from vyrelab.networkx_backend.info import FUNCTIONS
from vyrelab.traversal.csr import CsrGraph

pytestmark = pytest.mark.filterwarnings("ignore:Note. conversions to backend graphs")

CLASSES = [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph]
AWKWARD = [(0, 1), frozenset({0, 1}), 0, True, "a", "", (), 2.5, 2**70, b"a", range(2), ((0, 1), "a"), object(), int]
MISSING = "missing"


@pytest.fixture
def on_device(device, monkeypatch):
    monkeypatch.setattr(nx.config.backends.vyrelab, "device", device)


@pytest.fixture
def batches(monkeypatch):
    """The size of each batch that the backend runs, and whether it keeps levels."""
    seen, run = [], graphs.bfs_batch

    def recording(graph, queries, **options):
        seen.append((len(queries), options.get("levels", False)))
        return run(graph, queries, **options)

    monkeypatch.setattr(graphs, "bfs_batch", recording)
    return seen


def random_graph(rng, kind, nodes, connected):
    """With loops, parallel edges, attributes, and nodes in no order."""
    nodes = rng.sample(nodes, len(nodes))
    graph = kind(name="random")
    graph.add_nodes_from((node, {"rank": rank}) for rank, node in enumerate(nodes))
    if connected:
        nx.add_cycle(graph, rng.sample(nodes, len(nodes)))
    graph.add_edges_from((*rng.choices(nodes, k=2), {"weight": rng.random()}) for _ in range(len(nodes) * 3 // 4))
    return graph


def calls(rng, nodes):
    """Each function's name with arguments, good and bad."""
    for name in "diameter", "radius", "center", "periphery":
        yield from ((name, options) for options in ({}, {"usebounds": True}, {"e": {"x": 2, "y": 1, "z": 2}}))
    for name in "closeness_centrality", "harmonic_centrality", "eccentricity", "shortest_path_length":
        yield name, {}
    yield "closeness_centrality", {"wf_improved": False}
    yield "shortest_path_length", {"method": "guess"}
    yield from (("average_shortest_path_length", {"method": method}) for method in (None, "dijkstra", "guess"))
    yield from (("all_pairs_shortest_path_length", {"cutoff": cutoff}) for cutoff in (None, 0, 2))
    some, more = ([*rng.choices(nodes, k=count), MISSING] if nodes else [] for count in (2, 6))
    for bunch in some, some[:-1], [], -7, [[]]:
        yield "bfs_layers", {"sources": bunch}
        yield "eccentricity", {"v": bunch}
        yield "harmonic_centrality", {"nbunch": bunch}
        yield "harmonic_centrality", {"nbunch": more, "sources": bunch}
    for node in some or [MISSING]:
        for name in "descendants", "ancestors", "shortest_path_length":
            yield name, {"source": node}
        yield "shortest_path_length", {"target": node}
        yield "bfs_layers", {"sources": node}
        yield "closeness_centrality", {"u": node}
        yield "eccentricity", {"v": node}
        for limit in -1, 0, 1.5, 2, 2.0, float("inf"):
            yield "single_source_shortest_path_length", {"source": node, "cutoff": limit}
            yield "single_target_shortest_path_length", {"target": node, "cutoff": limit}
            yield "descendants_at_distance", {"source": node, "distance": limit}
            yield "ego_graph", {"n": node, "radius": limit, "center": limit != 2, "undirected": rng.random() < 0.5}
        for other in node, *more[-3:]:
            for name in "has_path", "shortest_path_length", "bidirectional_shortest_path":
                yield name, {"source": node, "target": other}


def plain(value):
    """A value with its types, in a form that compares. Floats are summed in another order."""
    match value:
        case nx.Graph():
            return type(value), value.graph, dict(value.nodes), dict(value.adjacency())
        case dict():
            return {key: plain(each) for key, each in value.items()}
        case float():
            return float, pytest.approx(value, rel=1e-12)
    return type(value), value


def outcome(name, graph, options, expected_graph, backend):
    """All that NetworkX promises of a call: its value, its types and its order, or else its exception."""
    try:
        value = getattr(nx, name)(graph, **options, backend=backend)
        if isinstance(value, types.GeneratorType):
            if name == "bfs_layers":
                return [(type(layer), len(layer), set(layer)) for layer in value]
            return [(source, plain(lengths), list(lengths.values())) for source, lengths in value]
    except (nx.NetworkXException, TypeError, ValueError) as error:
        return type(error)
    if name == "bidirectional_shortest_path":
        assert all(expected_graph.has_edge(*edge) for edge in pairwise(value))
        return type(value), len(value), value[0], value[-1]
    if isinstance(value, dict) and name != "harmonic_centrality":
        return plain(value), list(value.values() if name.endswith("length") else value)
    return plain(value)


def check_every_function(rng, graph, expected_graph):
    names = set()
    for name, options in calls(rng, list(expected_graph)):
        backend = None if isinstance(graph, CsrGraph) else "vyrelab"
        expected = outcome(name, expected_graph, options, expected_graph, "networkx")
        assert outcome(name, graph, options, expected_graph, backend) == expected, (name, options)
        names.add(name)
    assert names == set(FUNCTIONS)


@pytest.mark.usefixtures("on_device")
@pytest.mark.parametrize("kind", CLASSES)
def test_random_graphs_agree_with_networkx(kind, long):
    for seed in range(40 if long else 4):
        rng = random.Random(seed)
        graph = random_graph(rng, kind, AWKWARD if seed % 4 < 2 else range(rng.randrange(2, 60)), seed % 2)
        check_every_function(rng, graph, graph)


@pytest.mark.usefixtures("on_device")
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("adjacency", [{}, {0: []}, {0: [0]}, {0: [], 1: []}, {0: [1], 1: [2], 2: [3]}], ids=str)
def test_the_smallest_graphs_agree_with_networkx(kind, adjacency):
    check_every_function(random.Random(0), kind(adjacency), kind(adjacency))


@pytest.mark.usefixtures("on_device")
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize(
    "label", [lambda at: 3 * at + 1, "n{}".format, partial(divmod, 999)], ids=["int", "str", "pair"]
)
def test_a_csr_graph_needs_no_backend_argument(kind, label):
    for connected in False, True:
        rng = random.Random(connected)
        graph = CsrGraph.from_networkx(random_graph(rng, kind, [label(at) for at in range(1, 15)], connected))
        check_every_function(rng, graph, graph.to_networkx())


@pytest.mark.usefixtures("on_device")
def test_a_deep_graph_has_the_right_eccentricities():
    assert nx.eccentricity(nx.path_graph(80), backend="vyrelab") == {at: max(at, 79 - at) for at in range(80)}


@pytest.mark.parametrize("name", ["closeness_centrality", "eccentricity", "center", "average_shortest_path_length"])
def test_a_measure_is_one_batch_with_no_levels(name, batches):
    getattr(nx, name)(nx.cycle_graph(30), backend="vyrelab")
    assert batches == [(30, False)]


def test_a_disconnected_graph_is_refused_before_the_batch(batches):
    with pytest.raises(nx.NetworkXError, match="not connected"):
        nx.diameter(nx.empty_graph(3), backend="vyrelab")
    assert batches == []


def test_levels_come_in_chunks_and_only_when_asked_for(batches, monkeypatch):
    monkeypatch.setattr(graphs, "CHUNK_LEVELS", 40)
    graph = nx.gnm_random_graph(10, 20, seed=0, directed=True)
    pairs = nx.all_pairs_shortest_path_length(graph, backend="vyrelab")
    first = next(pairs)
    assert batches == [(4, True)]
    assert [first, *pairs] == list(nx.all_pairs_shortest_path_length(graph))
    assert nx.harmonic_centrality(graph, backend="vyrelab") == pytest.approx(nx.harmonic_centrality(graph))
    assert batches == 2 * [(4, True), (4, True), (2, True)]


@pytest.mark.parametrize(
    ("name", "args", "kwargs", "reason"),
    [
        ("closeness_centrality", (), {"distance": "weight"}, "no weights"),
        ("harmonic_centrality", (None, "weight"), {}, "no weights"),
        ("ego_graph", (0,), {"distance": "weight"}, "no weights"),
        ("shortest_path_length", (0, 1, lambda *_: 2), {}, "no weights"),
        ("diameter", (), {"weight": "weight"}, "no weights"),
        ("eccentricity", (), {"sp": {}}, "nothing to search"),
        ("radius", (), {"chunks": 4}, "chunks"),
    ],
)
def test_a_call_is_declined_with_a_reason(name, args, kwargs, reason):
    graph = nx.path_graph(3)
    assert reason in interface.can_run(name, (graph, *args), kwargs)
    with pytest.raises(NotImplementedError, match="for the given arguments"):
        getattr(nx, name)(graph, *args, **kwargs, backend="vyrelab")


def test_as_a_priority_it_takes_only_what_repays_conversion(batches, monkeypatch):
    monkeypatch.setattr(interface, "FEWEST_NODES", 5)
    with nx.config.backend_priority(algos=["vyrelab"]):
        nx.closeness_centrality(nx.path_graph(4))
        nx.closeness_centrality(nx.path_graph(6), 0)
        nx.closeness_centrality(nx.path_graph(7), distance="weight")
        nx.closeness_centrality(nx.path_graph(8))
    assert batches == [(8, False)]


def test_a_csr_graph_can_fall_back_to_networkx():
    with nx.config(fallback_to_nx=True):
        assert nx.triangles(CsrGraph.from_networkx(nx.complete_graph("abc"))) == {"a": 1, "b": 1, "c": 1}


def test_a_conversion_lasts_until_the_graph_changes():
    graph = nx.path_graph(3, nx.DiGraph)
    view = graph.reverse(copy=False)
    assert nx.descendants(graph, 0, backend="vyrelab") == nx.ancestors(view, 0, backend="vyrelab") == {1, 2}
    with pytest.warns(UserWarning, match="cached graph"):
        assert nx.has_path(pickle.loads(pickle.dumps(graph)), 0, 2, backend="vyrelab")
    graph.add_edge(2, 3)
    assert nx.descendants(graph, 0, backend="vyrelab") == nx.ancestors(view, 0, backend="vyrelab") == {1, 2, 3}


@pytest.mark.parametrize("call", [nx.closeness_centrality, partial(nx.descendants, source=0)])
def test_the_configured_device_is_used(call):
    with nx.config.backends.vyrelab(device="abacus"), pytest.raises(UnknownNameError, match="abacus"):
        call(nx.path_graph(3), backend="vyrelab")


def test_networkx_is_told_of_exactly_the_functions_that_exist():
    offered = {name for name in vars(interface) if hasattr(getattr(nx, name, None), "backends")}
    assert offered == {name for name in FUNCTIONS if "vyrelab" in getattr(nx, name).backends} == set(FUNCTIONS)


def test_importing_networkx_loads_nothing_heavy():
    script = """
import sys, networkx
assert "vyrelab" in networkx.has_path.backends
print(sorted({"numpy", "pandas", "scipy", "wgpu", "vyrelab.traversal", "vyrelab.runtime"} & set(sys.modules)))
"""
    run = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout == "[]\n"
