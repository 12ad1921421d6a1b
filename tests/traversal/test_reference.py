import numpy as np
import pytest

from tests.traversal.searches import random_edges, random_options, some_nodes
from vyrelab.traversal import reference
from vyrelab.traversal.bfs import bfs
from vyrelab.traversal.generators import grid_graph


@pytest.mark.parametrize("level_price", [-(10**9), 10**9], ids=["NumPy", "SciPy"])
def test_both_methods_give_the_answer(monkeypatch, level_price):
    monkeypatch.setattr(reference, "_LEVEL_PRICE", level_price)
    for seed in range(100):
        random = np.random.default_rng(seed)
        edges = random_edges(random, 500)
        sources, options = some_nodes(random, edges, 3), random_options(random, edges)
        result = bfs(edges.graph(), sources, device="reference", **options)
        levels, *rest = edges.answer(sources, **options)
        assert (result.levels.tolist(), result.iterations, result.converged) == (levels.tolist(), *rest)


def test_a_short_search_does_not_walk_the_whole_graph(monkeypatch):
    monkeypatch.delattr(reference, "_all_at_once")
    graph = grid_graph(300, 300)
    assert bfs(graph, 0, max_iters=3, device="reference").reached_count == 10
    assert bfs(graph, 0, targets=301, device="reference").reached_count == 6
