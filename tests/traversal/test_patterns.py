import pickle

import numpy as np
import pytest

from tests.traversal import solvers
from tests.traversal.searches import TUNED, random_edges, random_options, some_nodes
from vyrelab.errors import InputError, InputTypeError, LimitError, UnknownNameError, UnsupportedError
from vyrelab.ir.limits import Limits
from vyrelab.runtime import devices
from vyrelab.runtime.caches import PIPELINES
from vyrelab.runtime.opening import backend_of
from vyrelab.traversal.batch import bfs_batch
from vyrelab.traversal.between import between
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.generators import grid_graph, kronecker_graph
from vyrelab.traversal.patterns import MOST_STEPS, compiled, quoted


@pytest.fixture(scope="module")
def program():
    edges = ["main calls parse", "parse calls read", "parse imports re", "main imports os", "test calls parse"]
    sources, kinds, targets = zip(*map(str.split, edges), strict=True)
    return CsrGraph.from_edges(sources, targets, kinds)


def levels_of(result):
    return dict(result.to_frame()[["node", "level"]].to_numpy().tolist())


@pytest.mark.parametrize(
    ("source", "pattern", "options", "expected"),
    [
        ("main", "calls* imports", {}, {"os": 1, "re": 2}),
        ("main", "calls*", {}, {"main": 0, "parse": 1, "read": 2}),
        ("main", "calls+", {}, {"parse": 1, "read": 2}),
        ("main", "calls ^calls", {}, {"main": 2, "test": 2}),
        ("main", "imports|calls calls", {}, {"os": 1, "read": 2}),
        ("main", ". .?", {}, {"os": 1, "parse": 1, "re": 2, "read": 2}),
        ("main", "\t'calls'\n\"imports\" ", {}, {"re": 2}),
        ("re", "^(calls imports)", {}, {"main": 2, "test": 2}),
        ("re", "calls imports", {"direction": "in"}, {"main": 2, "test": 2}),
        ("os", "imports calls", {"direction": "both"}, {"parse": 2}),
        ("main", "calls* imports", {"avoid": "parse"}, {"os": 1}),
        ("main", "calls* imports", {"allow": "calls"}, {}),
    ],
)
def test_examples(device, program, source, pattern, options, expected):
    result = bfs(program, source, pattern=pattern, device=device, **options)
    assert levels_of(result) == expected
    assert (result.reached_count, result.depth) == (len(expected), max(expected.values(), default=0))
    assert sum(map(len, result.layers())) == len(expected)
    assert result.changed == any(expected.values())


def random_case(seed, most_nodes):
    random = np.random.default_rng(seed)
    while not (edges := random_edges(random, most_nodes)).kind_count:
        pass
    common = np.unique(edges.kinds)[:3]  # of hundreds of kinds, a few must be common for a walk to match
    edges.kinds = np.where(random.random(len(edges.kinds)) < 0.7, random.choice(common, len(edges.kinds)), edges.kinds)
    common = np.intersect1d(common, edges.kinds)
    rows = [(*row, None) for row in zip(edges.starts.tolist(), edges.ends.tolist(), edges.kinds.tolist(), strict=True)]
    options, tree = random_options(random, edges), solvers.random_pattern(random, common.tolist())
    meant = options if edges.directed else options | {"direction": "both"}
    read_as = ("^", tree) if (options["direction"], edges.directed) == ("in", False) else tree
    return random, edges, rows, read_as, options | {"pattern": solvers.written(tree)}, meant


def solved(rows, sources, tree, count, **options):
    levels = solvers.pattern_levels(solvers.hops_of(rows, **options), sources, tree, **options)
    return solvers.expected_levels(levels, count, **options)


@pytest.mark.parametrize("seed", range(48))
def test_random_patterns_agree_with_a_plain_solver(device, seed):
    random, edges, rows, tree, options, meant = random_case(seed, 1100)
    graph, sources = edges.graph(), some_nodes(random, edges, 20)
    result = bfs(graph, sources, strategy=TUNED[seed % 4], device=device, **options)
    assert result.levels.tolist() == solved(rows, sources, tree, edges.count, **meant)
    on_host = bfs(graph, sources, device="reference", **options)
    assert (result.iterations, result.converged) == (on_host.iterations, on_host.converged)
    assert result.per_level()[["frontier", "edges"]].equals(on_host.per_level()[["frontier", "edges"]])
    assert result.reached_count == result.reached.sum()
    assert result.predecessors.tolist() == on_host.predecessors.tolist()

    stored = rows if edges.directed else rows + [(b, a, *rest) for a, b, *rest in rows]
    allowed = set(solvers.hops_of(stored, **meant))
    for node in random.permutation(np.flatnonzero(result.reached))[:5].tolist():
        path = result.path_to(node)
        steps = solvers.hops_along(path)
        assert (path[0] in sources, path[-1], len(steps)) == (True, node, result[node])
        assert all(map(allowed.issuperset, steps))
        chain = [(at, at + 1, *step[-1][2:]) for at, step in enumerate(steps)]
        assert len(steps) in solvers.pattern_levels(chain, [0], tree, **meant)


@pytest.mark.parametrize("seed", range(100, 112))
def test_random_batches(device, seed):
    random, edges, rows, tree, options, meant = random_case(seed, 140)
    queries = [{"sources": some_nodes(random, edges, 3)} for _ in range(6)]
    queries[1]["avoid"], queries[2]["allow"] = some_nodes(random, edges, 9), [rows[0][2]]
    given = [query if len(query) > 1 else query["sources"] for query in queries]
    batch = bfs_batch(edges.graph(), given, levels=True, device=device, **options)
    for at, query in enumerate(queries):
        levels = np.array(solved(rows, tree=tree, count=edges.count, **meant | query))
        assert batch.levels[at].tolist() == levels[options.get("targets", slice(None))].tolist()
        assert (batch.reached_counts[at], batch.distance_sums[at]) == ((levels >= 0).sum(), levels.clip(0).sum())
        one = batch[at]
        assert (batch.iterations[at], batch.converged[at], batch.changed[at]) == (
            one.iterations,
            one.converged,
            one.changed,
        )


@pytest.mark.parametrize("seed", range(200, 224))
def test_between_holds_just_the_edges_of_matching_walks(device, seed):
    random = np.random.default_rng(seed)
    rows = sorted({(a, b, "abc"[kind % 3], None) for a, b, kind in random.integers(9, size=(26, 3)).tolist()})
    tree = (
        solvers.random_pattern(random, sorted({row[2] for row in rows})) if seed % 3 else ("*", ("kind", None, False))
    )
    options = {"direction": ["out", "in", "both"][seed // 3 % 3], "avoid": random.integers(9, size=seed % 3).tolist()}
    options |= {"max_iters": 3} if seed % 4 == 0 else {}
    sources, targets = random.integers(9, size=(2, 2)).tolist()

    def levels(hops, sources, **options):
        return solvers.pattern_levels(hops, sources, tree, **options)

    pattern = solvers.written(tree) if seed % 3 else None
    found = between(solvers.graph_of(rows, 9), sources, targets, pattern=pattern, device=device, **options)
    expected = solvers.edges_between(rows, sources, targets, levels, **options)
    assert solvers.rows_of(found) == expected
    assert set(found.labels) == {node for row in expected for node in row[:2]} | (
        set(levels([], sources)) & set(targets)
    )


@pytest.mark.parametrize("limits", [None, Limits()], ids=["own limits", "WebGPU's limits"])
def test_hubs_pulls_and_deep_walks(adapter, limits):
    graph, device = kronecker_graph(13, kinds=4, directed=True), devices.device(adapter, limits)
    hub = int(np.diff(graph.offsets).argmax())
    for pattern in "0* 1* 2*", "(0|1)+ ^2 3*":
        result, on_host = (bfs(graph, hub, pattern=pattern, device=each) for each in (device, "reference"))
        assert np.array_equal(result.levels, on_host.levels)
        assert np.array_equal(result.predecessors, on_host.predecessors)
        assert "pull" in set(result.per_level().strategy)
    line = bfs(grid_graph(1, 9000), 0, pattern="(. .)*", device=device)
    assert line.levels.tolist() == [-1 if node % 2 else node for node in range(9000)]
    assert line.per_level().frontier.tolist() == [1, 0] * 4500


def test_a_pattern_uploads_no_edges_and_another_compiles_nothing(adapter):
    graph, gpu = kronecker_graph(11, kinds=4), backend_of(adapter)
    bfs(graph, 0, pattern="0 1", device=adapter)
    uploaded, compiled_shaders = gpu.uploaded_bytes, PIPELINES.misses
    bfs(graph, 0, pattern="0* 1+ (2|3 1) ^0", device=adapter)
    assert gpu.uploaded_bytes - uploaded < 1000
    assert PIPELINES.misses == compiled_shaders


def test_the_longest_pattern_and_a_choice_among_hundreds(device):
    line = CsrGraph.from_edges(range(600), range(1, 601), range(600))
    assert levels_of(bfs(line, 0, pattern=" ".join(map(str, range(MOST_STEPS))), device=device)) == {100: 100}
    assert bfs(line, 0, pattern=f"({'|'.join(map(str, range(500)))})+", device=device).reached_count == 500
    with pytest.raises(LimitError, match="over 100 steps"):
        bfs(line, 0, pattern=". " * (MOST_STEPS + 1))
    with pytest.raises(LimitError, match="50 brackets"):
        bfs(line, 0, pattern="(" * 100_000)


@pytest.mark.parametrize(
    ("pattern", "states"), [("(a|b)*", 1), ("a* b", 2), ("a* b* c*", 3), ("(a|b)* a" + " ." * 20, 22)]
)
def test_states_are_few(pattern, states):
    assert compiled(pattern, ("a", "b", "c"), False).state_count == states


@pytest.mark.parametrize(
    "kind", ["rdf:type", "has part", "a|b", ".", "it's", 'say "x"', "back\\ slash", "é", "", "x*", 7]
)
def test_any_kind_can_be_written(kind):
    graph = CsrGraph.from_edges([0, 0], [1, 2], [kind, "other"])
    assert levels_of(bfs(graph, 0, pattern=quoted(kind), device="reference")) == {1: 1}


@pytest.mark.parametrize(
    ("pattern", "pointer", "words"),
    [
        ("calls* imprts", "       ^^^^^^", "Did you mean 'imports'"),
        ("(calls imports", "^", "never closed"),
        ("calls) imports", "     ^", "closes nothing"),
        ("calls | ", "        ^", "a kind is missing"),
        ("* calls", "^", "a kind is missing"),
        ("calls ()", "       ^", "a kind is missing"),
        ("", "^", "a kind is missing"),
        ("calls+?", "      ^", "repeats a repeat"),
        ("calls 'imports", "      ^", "quote is never closed"),
        ("calls/imports", "^^^^^^^^^^^^^", 'a blank for "then"'),
        ("calls{2}", "^^^^^^^^", 'a blank for "then"'),
        ("调用 未知", "     ^^^^", "no kind '未知'"),
        ("is part of", "^^", 'in quotes: "is part of"'),
    ],
)
def test_a_mistake_is_pointed_at(pattern, pointer, words):
    graph = CsrGraph.from_edges(range(4), range(1, 5), ["calls", "imports", "is part of", "调用"])
    with pytest.raises((InputError, UnknownNameError), match=words) as raised:
        bfs(graph, 0, pattern=pattern)
    assert raised.value.cause.split("\n")[1:] == [f"    {pattern}", f"    {pointer}"]


def test_refusals(program):
    with pytest.raises(LimitError, match="in each of 101 states"):
        bfs(CsrGraph(22_000_000, [], []), 0, pattern=". " * 100, device="reference")
    with pytest.raises(InputTypeError, match="text for pattern"):
        bfs(program, "main", pattern=["calls"])
    with pytest.raises(UnsupportedError, match="takes no pattern"):
        bfs(program, "main", pattern="calls", strategy="persistent")
    with pytest.raises(UnknownNameError, match="no named kinds"):
        bfs(grid_graph(2, 2), 0, pattern="calls")


def test_raw_masks_can_be_followed_backwards(device):
    graph = CsrGraph(4, [0, 1, 1, 2, 3], [1, 1, 1], [1 << 31, 1 << 31 | 1, 2])
    result = bfs(graph, 0, pattern=". ^.", allow_mask=1 << 31, device=device)
    assert result.levels.tolist() == [2, -1, 2, -1]
    assert result.path_to(2).to_frame().to_numpy().tolist() == [[0, 1, (1 << 31,)], [2, 1, (1 << 31,)]]


def test_a_result_is_pickled_and_profiled(device, program):
    result = pickle.loads(pickle.dumps(bfs(program, "main", pattern="calls* imports", device=device)))
    assert (result.path_to("re"), result.options.pattern) == (["main", "parse", "re"], "calls* imports")
    assert result.profile(samples=1).kernels
