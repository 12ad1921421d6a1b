import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from tests.traversal.searches import random_edges, random_options, some_nodes
from vyrelab.errors import InputError, InputTypeError
from vyrelab.traversal import reference
from vyrelab.traversal.batch import bfs_batch
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.generators import kronecker_graph


@pytest.fixture(scope="module")
def taint():
    edges = [
        ("input", "clean", "calls"),
        ("input", "parse", "calls"),
        ("input", "parse", "imports"),
        ("clean", "exec", "calls"),
        ("parse", "build", "calls"),
        ("build", "exec", "calls"),
        ("unused", "exec", "calls"),
    ]
    return CsrGraph.from_edges(*map(list, zip(*edges, strict=True)))


def test_an_avoided_node_is_reached_but_is_on_no_path(device, taint):
    assert bfs(taint, "input", device=device).path_to("exec") == ["input", "clean", "exec"]
    result = bfs(taint, "input", avoid="clean", device=device)
    assert result.path_to("exec") == ["input", "parse", "build", "exec"]
    assert [layer.tolist() for layer in result.layers()] == [["input"], ["clean", "parse"], ["build"], ["exec"]]
    assert result.per_level()[["frontier", "edges"]].values.tolist() == [[1, 2], [2, 1], [1, 1], [1, 0]]
    assert (result.device, result.sources.tolist(), result.status) == (device, ["input"], "complete")


def test_a_path_shows_the_kinds_that_were_allowed(device, taint):
    assert bfs(taint, "input", device=device).path_to("parse").kinds == [("calls", "imports")]
    assert bfs(taint, "input", allow_mask=2, device=device).path_to("parse").kinds == [("imports",)]
    path = bfs(taint, "parse", allow="calls", direction="in", device=device).path_to("input")
    assert path.to_frame().to_dict("index") == {1: {"source": "input", "target": "parse", "kinds": ("calls",)}}
    assert bfs(taint, "input", device=device).path_to("input").to_frame().empty


def test_predecessors_and_paths_take_the_first_parent(device, monkeypatch):
    monkeypatch.setattr(reference, "_ARCS_AT_ONCE", 50)
    for seed in range(60):
        random = np.random.default_rng(seed)
        edges = random_edges(random, 300)
        sources, options = some_nodes(random, edges, 2), random_options(random, edges)
        result = bfs(edges.graph(), sources, device=device, **options)
        levels, arcs = edges.answer(sources, **options)[0], edges.followed(**options).T.tolist()
        parents = [-1] * edges.count
        for start, end, _ in sorted(arcs, reverse=True):
            if levels[start] >= 0 and levels[end] == levels[start] + 1:
                parents[end] = start
        assert result.predecessors.tolist() == parents
        path = result.path_to(int(levels.argmax()))
        assert path[0] in sources
        assert path[:-1] == [parents[node] for node in path[1:]]
        for (start, end), kinds, backward in zip(pairwise(path), path.kinds, path.backward, strict=True):
            stored = edges.followed(allow=options.get("allow")).T.tolist()
            found = {kind for *ends, kind in stored if ends == ([end, start] if backward else [start, end])}
            assert found
            assert set(kinds) == (found if edges.kind_count else set())


@pytest.mark.parametrize("labels", [[2**62 + 1, 2**62 + 2, 2**62 + 3], ["a", "b", "c"], [(0, 0), (0, 1), (1, 1)]])
def test_the_frame_keeps_the_labels(device, labels):
    first, second, third = labels
    frame = bfs(CsrGraph.from_edges([third, first], [second, third]), third, device=device).to_frame()
    assert (frame.node.tolist(), frame.level.tolist()) == ([third, second], [0, 1])
    assert pd.isna(frame.predecessor[0])
    assert frame.predecessor[1] == third


def test_a_search_that_was_cut_short_says_so(device, taint):
    result = bfs(taint, "input", max_iters=1, device=device)
    assert "3 of 6 nodes in 1 step, cut short by max_iters=1" in repr(result)
    assert result.per_level().strategy.isna().tolist() == [False, True]
    with pytest.raises(InputError, match=r"(?s)'exec'.*max_iters=1"):
        result.path_to("exec")
    with pytest.raises(InputTypeError, match="one label"):
        result.path_to(["clean", "parse"])
    assert "every target" in bfs(taint, "input", targets="clean", device=device).status


def test_arrays_cannot_be_changed(device, taint):
    result = bfs(taint, "input", device=device)
    assert not any(array.flags.writeable for array in (result.levels, result.reached, result.predecessors))


def test_the_profile_accounts_for_every_level(adapter):
    graph = kronecker_graph(13)
    result = bfs(graph, int(np.flatnonzero(np.diff(graph.offsets) == 1)[0]), device=adapter)
    assert "device_ms" not in result.per_level()
    kernels, table = result.profile(samples=1).to_frame().set_index("kernel"), result.per_level()
    for name in "push", "pull":
        assert kernels.calls.get(name, 0) == (table.strategy == name).sum()
    assert kernels.calls["collect"] == 1 + kernels.calls.reindex(["push", "pull", "narrow"]).sum()
    assert (table.device_ms > 0).all()
    assert table.device_ms.sum() < kernels.device_ms.drop(["clear", "seed", "idle"]).sum()


def test_a_profile_of_the_reference_is_not_a_device_time(taint):
    result = bfs(taint, "input", device="reference")
    assert result.profile().clock == "host clock"
    assert "device_ms" not in result.per_level()


@pytest.mark.parametrize("strategy", ["auto", "persistent"])
def test_results_survive_pickling(device, strategy):
    graph = CsrGraph.from_edges(["a", "b", "d"], ["b", "c", "a"], ["calls", "imports", "calls"])
    result = bfs(graph, "a", strategy=strategy, device=device)
    for _ in "before the download", "after it":
        copy = pickle.loads(pickle.dumps(result))
        assert copy.levels.tolist() == [0, 1, 2, -1] and not copy.reached.flags.writeable
        assert repr(copy) == repr(result) and copy.per_level().equals(result.per_level())
        assert copy.path_to("c").kinds == result.path_to("c").kinds == [("calls",), ("imports",)]
    assert copy.profile(1).device == device

    batch = pickle.loads(pickle.dumps(bfs_batch(graph, ["b", "d"], strategy=strategy, device=device)))
    assert str(batch.device) == str(device) and batch.reached_counts.tolist() == [2, 4]
    assert batch.reached[0].tolist() == [False, True, True, False] and batch.path_to(1, "b") == ["d", "a", "b"]
