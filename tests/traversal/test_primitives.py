import networkx as nx
import numpy as np
import pytest

from vyrelab.runtime.caches import cache_info
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.csr import CsrGraph

pytestmark = pytest.mark.parametrize("strategy", ["persistent", "forward_or_changed"])


def search(strategy, graph, seeds, device, **options):
    return bfs(graph, seeds, strategy=strategy, device=device, **options)


def path(order):
    return CsrGraph.from_edges(order[:-1], order[1:])


@pytest.mark.parametrize("kind_count", [2, 40])
def test_against_networkx(strategy, device, kind_count):
    rng = np.random.default_rng(kind_count)
    starts, ends, kinds = *rng.integers(0, 400, (2, 1300)), rng.integers(0, kind_count, 1300)
    starts[:200] = 7
    graph = CsrGraph.from_edges(starts, ends, kinds, nodes=range(400))
    for max_iters in [None, 0, 1, 3, 50] * 3:
        seeds, avoid, targets = (
            rng.choice(400, rng.integers(low, 4) * scale, False) for low, scale in [(1, 1), (0, 9), (0, 1)]
        )
        kept = (kinds % 2 == 0) & ~np.isin(starts, avoid)
        peer = nx.empty_graph(400, nx.DiGraph)
        peer.add_edges_from(zip(starts[kept].tolist(), ends[kept].tolist(), strict=True))
        levels = np.full(400, -1)
        for level, layer in enumerate(nx.bfs_layers(peer, seeds.tolist())):
            levels[layer] = level
        steps = levels[targets].max() if len(targets) and levels[targets].min() >= 0 else levels.max() + 1
        steps = min(steps, 400 if max_iters is None else max_iters)
        wanted = np.where(levels <= steps, levels, -1)
        options = {"avoid": avoid, "targets": targets if len(targets) else None, "max_iters": max_iters}
        found = search(strategy, graph, seeds, device, allow=range(0, kind_count, 2), **options)
        assert found.changed == (wanted.max() > 0)
        if strategy == "persistent":
            assert found.levels.tolist() == wanted.tolist()
            assert (found.iterations, found.converged) == (steps, steps > levels.max())
        else:
            assert found.iterations <= (400 if max_iters is None else max_iters)
            sure = targets if len(targets) else slice(None)  # running ahead, a pass may meet the targets early
            assert ((wanted >= 0) <= found.reached)[sure].all() and (found.reached <= (levels >= 0)).all()
            assert found.converged or len(targets) or found.iterations == max_iters
        assert not found.converged or found.reached.tolist() == (levels >= 0).tolist()


def test_a_star_with_300_000_leaves(strategy, device):
    star = CsrGraph.from_edges(np.zeros(300_000, int), np.arange(1, 300_001), directed=False)
    found = search(strategy, star, [299_999], device)
    assert found.reached.all() and found.converged
    assert strategy != "persistent" or np.bincount(found.levels).tolist() == [1, 1, 299_999]


def test_a_deep_graph_spans_many_submissions(strategy, device, long):
    count = 20_000 if long else 700
    found = search(strategy, path(np.arange(count)[::-1]), [count - 1], device)
    assert found.reached.all() and found.converged
    assert strategy != "persistent" or (found.levels.tolist(), found.iterations) == (list(range(count))[::-1], count)
    early = search(strategy, path(np.arange(count)[::-1]), [count - 1], device, targets=[count - 20])
    assert early.reached[-20:].all() and not early.reached[0] and not early.converged


def test_no_edges_and_no_sources(strategy, device):
    for seeds in [2], []:
        found = search(strategy, CsrGraph(4, [], []), seeds, device)
        assert np.flatnonzero(found.reached).tolist() == seeds
        assert (found.changed, found.converged, found.iterations) == (False, True, 1)


def test_what_is_uploaded_and_compiled(strategy, adapter):
    def misses(graph, seed, **options):
        before = cache_info().misses
        found = search(strategy, graph, [seed], adapter, **options)
        return (cache_info().misses - before)[["graphs", "pipelines"]].tolist(), int(found.reached.sum())

    order = np.random.default_rng(len(strategy)).permutation(77)
    assert misses(path(order), order[70]) == ([1, 2 if strategy == "persistent" else 1], 7)
    assert misses(path(order), order[0], max_iters=99) == ([0, 0], 77)
    assert misses(path(order[::-1]), order[70]) == ([1, 0], 71)
    assert misses(path(order), order[0], allow_mask=2)[0][0] == 0
    uploads = cache_info().misses["graphs"]
    for other in "persistent", "forward_or_changed":
        assert search(other, path(np.r_[order, 77]), [order[70]], adapter).reached_count == 8
    assert cache_info().misses["graphs"] == uploads + 1


def test_a_profile_names_its_kernels(strategy, device):
    profile = search(strategy, path(np.arange(5)), [0], device, max_iters=3).profile(2)
    calls = {kernel.kernel: kernel.calls for kernel in profile.kernels if kernel.kernel != "clear"}
    on_device = {"expand": 3, "advance": 3} if strategy == "persistent" else {"forward": 3}
    assert calls == ({"reference": 1} if device.kind == "reference" else on_device)
