import networkx as nx
import pytest

import vyrelab as vl

GRAPH = vl.CsrGraph.from_edges(["a", "b", "a", "c"], ["b", "c", "c", "<i>d"], ["calls", "calls", "imports", "calls"])


def still(widget):
    return widget._repr_mimebundle_()["text/html"]


def test_frontiers_are_networkx_layers(device):
    graph = vl.grid_graph(4, 5)
    explorer = vl.widgets.BfsExplorer(graph, 7, device=device)
    for explorer.level, layer in enumerate(nx.bfs_layers(graph.to_networkx(), 7)):
        assert explorer.frontier.tolist() == sorted(layer)
    assert explorer.profile is None
    explorer.strategy, explorer.measuring = "push", True
    assert (explorer.result.strategy, explorer.profile.device) == ("push", device)


def test_the_path_follows_the_options():
    explorer = vl.widgets.BfsExplorer(GRAPH, "a", device="reference")
    explorer.target = "<i>d"
    assert explorer.path == ["a", "c", "<i>d"]
    explorer.allow = "calls"
    explorer.level = 3
    assert explorer.path == ["a", "b", "c", "<i>d"] and "<i>d" not in still(explorer)
    explorer.depth = 2
    assert (explorer.path, explorer.level, explorer.error) == (None, 2, None)
    assert "did not reach" in still(explorer)
    explorer.allow = []
    assert explorer.result.reached_count == 1
    explorer.allow, explorer.depth, explorer.strategy = None, None, "forward_or_changed"
    assert (explorer.result.reached_count, explorer.frontier, explorer.path, explorer.error) == (4, None, None, None)
    explorer.source = None
    assert (explorer.result, explorer.error) == (None, None)


@pytest.mark.parametrize(("name", "value"), [("source", "A"), ("target", "z"), ("depth", "-1"), ("depth", 1.5)])
def test_a_bad_entry_is_reported_and_taken_back(name, value):
    explorer = vl.widgets.BfsExplorer(GRAPH, "a", device="reference")
    before, result = getattr(explorer, name), explorer.result
    setattr(explorer, name, value)
    assert isinstance(explorer.error, vl.VyrelabError)
    assert (getattr(explorer, name), explorer.result) == (before, result)
    explorer.source = "c"
    assert (explorer.error, explorer.result.reached_count) == (None, 2)


@pytest.mark.parametrize("label", [0, 1, "1", "007", (0, 1), " padded ", "", "None", 2.5, "it's"])
def test_any_label_can_be_the_source(label):
    labels = [0, 1, "1", "007", (0, 1), " padded ", "", "None", 2.5, "it's"]
    graph = vl.CsrGraph.from_edges(labels, ["end"] * len(labels))
    assert vl.widgets.BfsExplorer(graph, label, device="reference").result.sources.tolist() == [label]
