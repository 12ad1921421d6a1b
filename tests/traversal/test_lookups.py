import networkx as nx
import numpy as np
import pandas as pd
import pytest

from tests.traversal.searches import random_edges, random_options, some_nodes
from vyrelab.errors import InputTypeError, UnknownNameError, VyrelabWarning
from vyrelab.traversal.batch import bfs_batch
from vyrelab.traversal.between import between
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.csr import CsrGraph

GRAPH = CsrGraph.from_edges(["main", "main", "run", "run"], ["run", "os.popen", "subprocess.Popen", "main"])
SEVERAL = {
    "set": lambda: {"main", "run"},
    "frozenset": lambda: frozenset({"main", "run"}),
    "keys": lambda: {"main": 1, "run": 2}.keys(),
    "values": lambda: {1: "main", 2: "run"}.values(),
    "node view": lambda: nx.path_graph(["main", "run"]).nodes,
    "generator": lambda: (label for label in ("main", "run")),
    "filter": lambda: filter(str.isalpha, GRAPH.labels),
    "mask": lambda: np.array([True, False, True, False]),
    "list mask": lambda: [True, False, True, False],
    "partial mask": lambda: pd.Series([True, None, True], ["run", "os.popen", "main"], "boolean"),
    "indexed mask": lambda: pd.Series([True, True, False, False], ["run", "main", "os.popen", "subprocess.Popen"]),
}


@pytest.mark.parametrize("form", SEVERAL)
def test_every_form_of_several_nodes_serves_everywhere(form):
    nodes, on_host = SEVERAL[form], {"device": "reference"}
    result = bfs(GRAPH, nodes(), avoid=nodes(), targets=nodes(), **on_host)
    assert [each.tolist() for each in (result.sources, result.options.avoid, result.options.targets)] == [
        ["main", "run"]
    ] * 3
    assert result[nodes()].to_dict() == {"main": 0, "run": 0}
    assert GRAPH.subgraph(nodes()).edge_count == between(GRAPH, nodes(), nodes(), **on_host).edge_count == 2
    batch = bfs_batch(GRAPH, [nodes(), {"sources": nodes()}], targets=nodes(), levels=True, **on_host)
    assert batch.levels.tolist() == [[0, 0], [0, 0]]
    assert sorted(bfs_batch(GRAPH, nodes(), **on_host).to_frame().sources) == ["main", "run"]


def test_flags_are_never_taken_for_something_else():
    assert GRAPH.subgraph({"main": True, "run": False}).labels.tolist() == ["main"]
    with pytest.warns(VyrelabWarning, match="not in that of to_frame"):
        assert GRAPH.subgraph(pd.Series(GRAPH.labels).str.isalpha()).labels.tolist() == ["main", "run"]
    for labels in [0, 1], [0, 1, "a"], [1]:
        for flags in True, [True] * 5, [True, 1], {True, False}:
            with pytest.raises(UnknownNameError, match="a flag for each"):
                CsrGraph.from_edges(labels, labels).subgraph(flags)


def test_a_label_that_can_be_iterated_is_still_one_label():
    pair = frozenset({1, 2})
    graph = CsrGraph.from_edges([pair, 1, (1, 2)], [3, 2, 4])
    assert bfs(graph, pair, device="reference").reached_count == 2
    assert bfs_batch(graph, [pair, (1, 2)], device="reference").reached_counts.tolist() == [2, 2]
    assert bfs(CsrGraph.from_edges([True], [False]), [False, False], device="reference").reached_count == 1


def test_find_in_and_the_level_of_a_label():
    assert GRAPH.find("POPEN").tolist() == ["os.popen", "subprocess.Popen"]
    assert (GRAPH.find("s.p").tolist(), GRAPH.find(".*").tolist()) == (["os.popen", "subprocess.Popen"], [])
    assert CsrGraph.from_edges([15, 2], [151, 3]).find("15").tolist() == [15, 151]
    assert [label in GRAPH for label in ("run", "Run", 0, None, ["run"])] == [True, False, False, False, False]
    result = bfs(GRAPH, "run", max_iters=1, device="reference")
    assert (result["main"], result["os.popen"]) == (1, -1)
    assert [label in result for label in ("main", "os.popen", "nothing")] == [True, False, False]
    with pytest.raises(UnknownNameError, match=r"Did you mean 'subprocess\.Popen' or 'os\.popen'"):
        result["Popen"]
    with pytest.raises(InputTypeError, match="text to find"):
        GRAPH.find(["main"])


def rows_of(graph):
    frame = graph.to_pandas()
    return set(zip(frame.source, frame.target, frame.get("kind", 0 * frame.source), strict=True))


@pytest.mark.parametrize("seed", range(40))
def test_neighbours_and_subgraphs_of_random_graphs(seed):
    random = np.random.default_rng(seed)
    edges = random_edges(random, 200)
    graph, nodes, options = edges.graph(), some_nodes(random, edges, 90), random_options(random, edges)
    allow, direction = options.get("allow"), options["direction"]
    starts, ends, _ = edges.followed(allow, None, direction)
    assert graph.neighbors(nodes[0], direction, allow).tolist() == sorted(set(ends[starts == nodes[0]]))

    def induced(kept, allow=None):
        arcs = edges.followed(allow)
        return set(map(tuple, arcs[:, np.isin(arcs[:2], kept).all(axis=0)].T.tolist()))

    part = graph.subgraph(nodes)
    assert (part.labels.tolist(), part.directed, part.kinds) == (sorted(set(nodes)), graph.directed, graph.kinds)
    assert rows_of(part) == induced(nodes)
    result = bfs(graph, nodes[:2], device="reference", **options)
    assert result.subgraph().labels.tolist() == np.flatnonzero(edges.answer(nodes[:2], **options)[0] >= 0).tolist()
    assert rows_of(result.subgraph()) == induced(np.flatnonzero(result.reached), allow)


def test_nothing_between_is_an_empty_graph(device):
    for graph in between(GRAPH, "os.popen", "main", device=device), between(GRAPH, "main", [], device=device):
        assert (graph.node_count, graph.edge_count) == (0, 0)
        assert between(graph, [], [], pattern=". ^.", device=device).node_count == 0
