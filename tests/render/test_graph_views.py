"""What the views of graphs, searches and batches say. test_views.py holds them to the rules of all views."""

import base64
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import vyrelab as vl
from tests.render.test_views import HOSTILE, Read, shown
from vyrelab.errors import DeviceLostError
from vyrelab.traversal.csr import graph_of
from vyrelab.wording import visible

CODE = vl.CsrGraph.from_edges(list("aabcd"), list("bcdde"), ["calls", "imports", "calls", "calls", "inherits"])


def text(subject):
    return " ".join(Read(shown(subject)).text.split())


def shapes(graph, name):
    svg = base64.b64decode(re.search('base64,([^"]*)', shown(graph))[1])
    return ElementTree.fromstring(svg).findall(f".//{{*}}{name}")


def heads(graph):
    return [each.get("fill") for each in shapes(graph, "path") if each.get("fill") != "none"]


def test_a_small_graph_is_drawn_with_its_kinds_and_sites():
    graph = vl.CsrGraph.from_edges(list("mmmf"), list("fffm"), ["call", "call", "call", "ret"], sites=[1, 2, 3, 1])
    assert sorted(each.strip() for each in Read(shown(graph)).drawn) == [
        "call at 1, call at 2 +1",
        "f",
        "m",
        "ret at 1",
    ]
    assert "m f call at 1, call at 2, call at 3" in text(graph)


def test_a_kind_keeps_its_colour_in_a_subgraph():
    (inherits,), (calls,) = heads(CODE.subgraph(["d", "e"])), heads(CODE.subgraph(["a", "b"]))
    assert (heads(CODE).count(inherits), heads(CODE).count(calls)) == (1, 3)


@pytest.mark.parametrize(
    ("kinds", "directed", "lines", "arrowheads"), [(None, True, 1, 2), (None, False, 1, 0), (["p", "q"], True, 2, 2)]
)
def test_like_edges_both_ways_share_a_line(kinds, directed, lines, arrowheads):
    graph = vl.CsrGraph.from_edges([(0, 1), 7], [7, (0, 1)], kinds, directed)
    assert (len(shapes(graph, "path")), len(heads(graph))) == (lines + arrowheads, arrowheads)


@pytest.mark.parametrize("name", [*HOSTILE, "long" * 2000])
def test_names_in_a_picture_stay_text(name):
    drawn = Read(shown(vl.CsrGraph.from_edges([name], [name], [name], sites=[name]))).drawn
    assert drawn == [f"{visible(name, 32)} ", f"{visible(name, 20)} at {visible(name, 20)}"]


def test_the_largest_picture_is_capped_and_the_next_graph_is_summed_up():
    sources, targets = np.divmod(np.random.default_rng(0).permutation(32 * 32)[:97], 32)
    kinds = [f"kind {k}" for k in range(97)]
    largest, larger = (vl.CsrGraph.from_edges(sources[:n], targets[:n], kinds[:n]) for n in (96, 97))
    assert len(heads(largest)) == 96 and len(shown(largest)) < 120_000
    assert "busiest node" in text(larger) and not Read(shown(larger)).drawn


def test_an_empty_graph_says_only_that():
    assert text(vl.between(CODE, "e", "a", device="reference")) == "Graph empty directed It has no nodes."


def test_a_long_note_of_origin_is_folded_and_whole():
    note = " ".join(f"<column{k}>" for k in range(200))
    graph = graph_of(CODE._parts._replace(origin=(("left out", note), ("source", "from"))))
    assert note in text(graph) and "source from" in text(graph) and shown(graph).count("<details") == 2


def test_a_search_names_what_it_reached(device):
    assert re.search(r"1 2 b, c \w+ 2 1 d \w+ 3 1 e", text(vl.bfs(CODE, "a", device=device)))
    assert "reached c, d, e" in text(vl.bfs(CODE, "c", strategy="forward_or_changed", device=device))
    star = vl.CsrGraph.from_edges([0] * 5000, range(1, 5001))
    assert "23, 24 and 4,976 more" in text(vl.bfs(star, 0, device=device))


def test_a_search_whose_levels_are_lost_still_shows():
    def lost():
        raise DeviceLostError("It is gone.", "Search again.")

    result = vl.bfs(CODE, "a", device="reference")
    result._outcome.levels = lost
    assert "5 of 5" in text(result)


def test_finding_the_targets_is_complete(device):
    batch = vl.bfs_batch(CODE, ["b", "e", "a"], targets=["d", "d"], max_iters=1, device=device)
    assert "0 b 2 1 of 1 1 yes 1 e 1 0 of 1 1 yes 2 a 3 0 of 1 1 cut short" in text(batch)
    assert "1 incomplete" in text(batch)
    assert "✓ found every target" in text(vl.bfs(CODE, "a", targets="b", device=device))


def test_raw_masks_are_drawn_as_their_bits():
    assert "0 1 0x1, 0x4" in text(vl.CsrGraph(2, [0, 1, 1], [1], [5]))


def test_a_batch_shows_what_sets_its_queries_apart():
    queries = ["a", {"sources": "a", "allow": "calls"}, {"sources": "a", "allow": None, "avoid": "d"}]
    said = text(vl.bfs_batch(CODE, queries, allow=["calls", "imports"], device="reference"))
    assert "1 a follows calls 3 " in said and "2 a follows every kind; avoids d 4 " in said
