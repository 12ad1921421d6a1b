import networkx as nx
import numpy as np
import pandas as pd
import pytest

import vyrelab as vl
from vyrelab.widgets import names
from vyrelab.widgets.search_tree import node_of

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


def test_the_depth_and_the_strategy_can_be_given_at_the_start():
    result = vl.widgets.BfsExplorer(GRAPH, "a", depth=1, strategy="push", device="reference").result
    assert (result.reached_count, result.strategy) == (3, "push")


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


@pytest.mark.parametrize(
    ("name", "value"),
    [("source", "A"), ("target", "z"), ("depth", "-1"), ("depth", 1.5), ("pattern", "(calls"), ("matched", "calls")],
)
def test_a_bad_entry_is_reported_and_taken_back(name, value):
    explorer = vl.widgets.BfsExplorer(GRAPH, "a", device="reference")
    before, result = getattr(explorer, name), explorer.result
    setattr(explorer, name, value)
    assert isinstance(explorer.error, vl.VyrelabError)
    assert (getattr(explorer, name), explorer.result) == (before, result)
    explorer.source = "c"
    assert (explorer.error, explorer.result.reached_count) == (None, 2)


@pytest.mark.parametrize("label", [0, 1, "1", "007", (0, 1), " padded ", "", "None", 2.5, "it's"])
@pytest.mark.filterwarnings("ignore:.*of different types")
def test_any_label_can_be_the_source(label):
    labels = [0, 1, "1", "007", (0, 1), " padded ", "", "None", 2.5, "it's"]
    graph = vl.CsrGraph.from_edges(labels, ["end"] * len(labels))
    assert vl.widgets.BfsExplorer(graph, label, device="reference").result.sources.tolist() == [label]


def offered(field, text):
    return [value for value, _ in field.options(text)]


@pytest.mark.filterwarnings("ignore:.*of different types")
def test_an_exact_label_is_offered_first_whatever_its_type():
    labels = [(10, 1), (0, 1), 17, "7", 7, "Seven" * 500, pd.Timestamp("2020-07-01")]
    explorer = vl.widgets.BfsExplorer(vl.CsrGraph.from_edges(labels, [7] * 7), device="reference")
    assert offered(explorer._source, "7") == [7, "7", 17, labels[-1]]
    assert offered(explorer._source, "(0,1)") == [(0, 1)] and offered(explorer._source, "0, 1") == [(0, 1), (10, 1)]
    assert offered(explorer._source, "nsEV") == [labels[5]]
    explorer.source = labels[-1]
    assert explorer.result.sources.tolist() == [labels[-1]]


def test_very_many_numbers_are_found_only_whole(monkeypatch):
    monkeypatch.setattr(names, "MOST_NUMBERS", 10)
    assert offered(vl.widgets.BfsExplorer(vl.grid_graph(5, 5), device="reference")._source, "2") == [2]


def test_kinds_can_be_picked_alone_together_or_left_out():
    explorer = vl.widgets.BfsExplorer(GRAPH, "a", device="reference")
    assert offered(explorer._allow, "s") == [("calls",), ("imports",), ("imports",), ("calls", "imports")]
    with pytest.raises(vl.VyrelabError, match="Did you mean 'calls'"):
        explorer.allow = "cals"


def test_a_bad_option_is_refused_before_there_is_a_source():
    explorer = vl.widgets.BfsExplorer(GRAPH, device="reference")
    explorer.pattern = "cals"
    assert "no kind 'cals'" in explorer.error.cause and explorer.pattern is None
    explorer.matched = "calls", "imports"  # which has no box, as the graph has no sites
    assert "this graph has none" in still(explorer)


def test_an_empty_graph_can_be_explored():
    explorer = vl.widgets.BfsExplorer(vl.CsrGraph(0, [0], []), device="reference")
    assert (offered(explorer._source, ""), explorer._picture.found("a"), explorer.result) == ([], [], None)


@pytest.mark.parametrize("direction", ["out", "in", "both"])
@pytest.mark.parametrize(
    "options", [{}, {"pattern": ".* ^q (p|r) ."}, {"pattern": ". . . . . . ."}, {"matched": ("p", "q")}]
)
@pytest.mark.parametrize("count", [12, 150])
def test_every_arrow_is_an_edge_and_the_path_is_marked(count, options, direction, monkeypatch):
    monkeypatch.setattr("vyrelab.widgets.canvas.to_svg", lambda *_: "")
    random = np.random.default_rng(count)
    (sources, targets), kinds = random.integers(0, count, (2, 3 * count)), random.choice(list("pqr"), 3 * count)
    graph = vl.CsrGraph.from_edges(sources, targets, kinds, nodes=range(count), sites=random.integers(0, 2, 3 * count))
    busiest = (np.bincount(sources, minlength=count) * np.bincount(targets, minlength=count)).argmax()
    explorer = vl.widgets.BfsExplorer(graph, busiest, direction=direction, device="reference", **options)
    levels, edges = explorer.result.levels, set(zip(sources, targets, kinds, strict=True))
    explorer.level, explorer.target = 3, levels.argmax()
    diagram = explorer._picture.diagram
    keys = {box.id: box.key for box in diagram.every_box}
    assert explorer.error is None and diagram.arrows and len(keys) < 150
    for arrow in (arrow for arrow in diagram.arrows if not arrow.dashed):
        ends = [node_of(keys[arrow.tail]), node_of(keys[arrow.head])][:: -1 if arrow.points == "back" else 1]
        assert (*ends, arrow.label[0]) in edges
    for box in diagram.every_box[1:]:
        assert (box.key == f"{node_of(box.key)}@{levels[node_of(box.key)]}") == (box.detail != "passed")
    on_path = [node_of(key) for key in explorer._picture.marks["chosen"] if ">" not in key]
    assert len(on_path) == levels.max() + 1 and set(on_path) <= set(explorer.path)


def test_a_hub_and_a_long_path_give_a_small_picture():
    graph = vl.CsrGraph.from_edges([0] * 50_000 + [*range(50_000, 50_300)], range(1, 50_301))
    explorer = vl.widgets.BfsExplorer(graph, 0, target=50_300, device="reference")
    diagram = explorer._picture.diagram
    assert diagram.clusters[1].title == "level 1: 7 of 50,000" and len(diagram.every_box) == 23
    assert [arrow.label for arrow in diagram.arrows if arrow.dashed] == ["286 steps"]
