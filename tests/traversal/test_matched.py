import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from tests.traversal import solvers
from tests.traversal.searches import TUNED
from vyrelab.errors import InputError, InputTypeError, LimitError, UnknownNameError, UnsupportedError
from vyrelab.runtime.caches import cache_info
from vyrelab.traversal import balanced
from vyrelab.traversal.batch import bfs_batch
from vyrelab.traversal.between import between
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.csr import CsrGraph

MATCHED = ("call", "ret")
TWO_CALLERS = [
    ("a", "in", "call", 1),
    ("b", "in", "call", 2),
    ("in", "out", "flow", None),
    ("out", "x", "ret", 1),
    ("out", "y", "ret", 2),
]


def graph_of(rows):
    return CsrGraph.from_pandas(
        pd.DataFrame(rows, columns=["source", "target", "kind", "site"]), kind="kind", site="site"
    )


def test_a_path_returns_only_to_the_site_that_called(device):
    graph = graph_of(TWO_CALLERS)
    result = bfs(graph, "a", matched=MATCHED, device=device)
    assert result[graph.labels].to_dict() == {"a": 0, "b": -1, "in": 1, "out": 2, "x": 1, "y": -1}
    rows = [["a", "in", ("call",), 1], ["in", "out", ("flow",), None], ["out", "x", ("ret",), 1]]
    assert result.path_to("x").to_frame().to_numpy().tolist() == rows
    assert (
        bfs(graph, "x", matched=MATCHED, direction="in", device=device).path_to("a").to_frame().to_numpy().tolist()
        == rows[::-1]
    )
    assert bfs(graph, "in", matched=MATCHED, device=device)[["x", "y"]].tolist() == [2, 2]
    assert "x" not in bfs(graph, "a", matched=MATCHED, avoid="out", device=device)
    assert pickle.loads(pickle.dumps(result)).path_to("x") == ["a", "in", "out", "x"]


def test_edges_that_differ_only_in_their_site_stay_distinct(tmp_path):
    rows = [*TWO_CALLERS, ("a", "in", "call", 2)]
    graph_of(rows + rows).save(tmp_path / "graph")
    for graph in CsrGraph.load(tmp_path / "graph"), pickle.loads(pickle.dumps(graph_of(rows))):
        assert (len(graph.to_pandas()), solvers.rows_of(graph), graph.sites.tolist()) == (6, set(rows), [1, 2])
        assert bfs(graph, "a", matched=MATCHED, device="reference")[["x", "y"]].tolist() == [1, 1]
        assert solvers.rows_of(graph.subgraph(["a", "in"])) == {rows[0], rows[-1]}


def random_case(seed, most_nodes):
    random = np.random.default_rng(seed)
    count, sites = int(random.integers(3, most_nodes)), int(random.integers(1, 6))
    others = ["flow", "flow", "load"] if seed % 5 else [f"kind {each}" for each in range(40)]
    kinds = [*MATCHED, *random.choice(MATCHED, count).tolist(), *(others * count)[: count if seed % 5 else 40]]
    ends = random.integers(count, size=(len(kinds), 2)).tolist()
    rows = [
        (*pair, kind, int(random.integers(sites)) if kind in MATCHED else None)
        for pair, kind in zip(ends, kinds, strict=True)
    ]
    options = {
        "direction": ["out", "in", "both"][seed % 3],
        "avoid": random.integers(count, size=random.integers(3)).tolist(),
    }
    if random.random() < 0.3 or not seed % 5:
        options["allow"] = [*MATCHED, *sorted(set(others) & set(kinds))[:8]][random.random() < 0.2 : -1]
    if random.random() < 0.2:
        options["max_iters"] = int(random.integers(5))
    return random, count, sorted(set(rows), key=str), options


def solved(rows, sources, count, **options):
    levels = solvers.matched_levels(solvers.hops_of(rows, **options), sources, **options)
    return solvers.expected_levels(levels, count, **options)


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_agree_with_a_plain_solver(device, seed):
    random, count, rows, options = random_case(seed, 50)
    sources = random.integers(count, size=2).tolist()
    options |= {"targets": random.integers(count, size=2).tolist()} if seed % 7 == 0 else {}
    graph, allowed = solvers.graph_of(rows, count), set(solvers.hops_of(rows, **options))
    result = bfs(graph, sources, matched=MATCHED, strategy=TUNED[seed % 4], device=device, **options)
    assert result.levels.tolist() == solved(rows, sources, count, **options)
    for node in np.flatnonzero(result.reached).tolist():
        path = result.path_to(node)
        hops = [hop for (hop,) in solvers.hops_along(path)]
        assert (path[0] in sources, path[-1]) == (True, node)
        assert allowed.issuperset(hops)
        assert solvers.matched_length(hops, options["direction"]) == result[node]


@pytest.mark.parametrize("seed", range(100, 109))
def test_random_batches(device, seed):
    random, count, rows, options = random_case(seed, 40)
    queries = [{"sources": [node]} for node in range(count)]
    queries[1]["avoid"], queries[2]["allow"] = random.integers(count, size=3).tolist(), list(MATCHED)
    given = [query if len(query) > 1 else query["sources"] for query in queries]
    batch = bfs_batch(solvers.graph_of(rows, count), given, levels=True, matched=MATCHED, device=device, **options)
    assert batch.levels.tolist() == [solved(rows, count=count, **options | query) for query in queries]


@pytest.mark.parametrize("seed", range(200, 236))
def test_between_holds_just_the_edges_of_possible_executions(device, seed):
    random, count, rows, options = random_case(seed, 14)
    sources, targets = random.integers(count, size=(2, 2)).tolist()
    found = between(solvers.graph_of(rows, count), sources, targets, matched=MATCHED, device=device, **options)
    expected = solvers.edges_between(rows, sources, targets, solvers.matched_levels, **options)
    assert solvers.rows_of(found) == expected
    assert set(found.labels) == {node for row in expected for node in row[:2]} | (set(sources) & set(targets))


def nested(depth, twice=False):
    """Function k calls k + 1, once or twice, and the last passes its argument on."""
    rows = [(f"in {depth}", f"out {depth}", "flow", None)]
    for k in range(depth):
        stops = [f"in {k}", f"middle {k}", f"out {k}"] if twice else [f"in {k}", f"out {k}"]
        for before, after in pairwise(stops):
            rows += [(before, f"in {k + 1}", "call", before), (f"out {k + 1}", after, "ret", before)]
    return graph_of(rows)


def test_calls_nest_to_any_depth():
    graph = nested(5000)
    result = bfs(graph, "in 0", matched=MATCHED, targets="out 0", device="reference")
    assert (result["out 0"], len(result.path_to("out 0"))) == (1, 10_002)
    assert between(graph, "in 0", "out 0", matched=MATCHED, device="reference").edge_count == 10_001


def test_a_path_that_doubles_at_each_depth_is_refused_at_once():
    result = bfs(nested(60, twice=True), "in 0", matched=MATCHED, device="reference")
    with pytest.raises(LimitError, match="over 1,000,000 steps"):
        result.path_to("out 0")


def test_summaries_are_computed_once_for_a_graph_and_its_options(device):
    graph = graph_of([*TWO_CALLERS, ("once", "a", "flow", None)])

    def misses_after(**options):
        bfs(graph, "a", matched=MATCHED, device=device, **options)
        bfs_batch(graph, ["a", "b"], matched=MATCHED, device=device, **options)
        between(graph, "a", "x", matched=MATCHED, device=device, **options)
        return cache_info().misses["call summaries"]

    first = misses_after()
    assert misses_after(direction="in", max_iters=2) == first
    assert misses_after(avoid=["out", "b" if device.kind == "reference" else "y"]) == first + 1


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"matched": "call"}, InputTypeError, "two kinds"),
        ({"matched": ("call", None)}, InputTypeError, "two kinds"),
        ({"matched": ("call", [])}, InputError, "names no kind"),
        ({"matched": ("call", "call")}, InputError, "both call and return"),
        ({"matched": ("call", "rets")}, UnknownNameError, "Did you mean 'ret'"),
        ({"matched": ("call", "flow")}, InputError, "'flow' from 'in' to 'out' has no site"),
        ({"matched": MATCHED, "pattern": "call"}, UnsupportedError, "not both"),
    ],
)
def test_refusals(options, error, words):
    with pytest.raises(error, match=words):
        bfs(graph_of(TWO_CALLERS), "a", **options)


def test_a_graph_needs_sites_a_direction_and_more_than_one_site():
    columns = [0, 1], [1, 2], MATCHED
    with pytest.raises(InputError, match="site= in read_graph"):
        bfs(CsrGraph.from_edges(*columns), 0, matched=MATCHED)
    with pytest.raises(InputError, match="directed"):
        bfs(CsrGraph.from_edges(*columns, directed=False, sites=[1, 1]), 0, matched=MATCHED)
    with pytest.raises(InputError, match="no kinds"):
        CsrGraph.from_edges([0], [1], sites=[1])
    line = CsrGraph.from_edges(range(20_000), range(1, 20_001), MATCHED * 10_000, sites=[0] * 20_000)
    with pytest.raises(LimitError, match="a site of its own"):
        bfs(line, 0, matched=MATCHED)


def test_graphs_that_differ_only_in_their_sets_of_kinds_share_no_summaries():
    others = [("p", f"q{k}", f"kind {k}", None) for k in range(33)]
    for kind, is_reached in ("kind 1", True), ("kind 2", False):
        graph = graph_of([*TWO_CALLERS, *others, ("s", "t", "kind 0", None), ("s", "t", kind, None)])
        result = bfs(graph, "s", matched=MATCHED, allow=[*MATCHED, "kind 1"], device="reference")
        assert ("t" in result) == is_reached
    assert bfs(graph, "a", matched=result.options.matched, device="reference")["x"] == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_calls_in_a_row_take_linear_work_whatever_their_labels(monkeypatch, sign):
    count, turns, pop = 300, [], balanced.heapq.heappop
    rows = [(9000, 0, "call", -1)]
    for k in range(count):
        before, after = sign * k, sign * (k + 1)
        rows += [(before, 1000, "call", k), (1000, after, "ret", k), (after, 2000 + k, "ret", -1)]
    monkeypatch.setattr(balanced.heapq, "heappop", lambda heap: turns.append(1) or pop(heap))
    assert bfs(graph_of(rows), 9000, matched=MATCHED, device="reference")[2000 + count - 1] == 1
    assert len(turns) < 5 * count
