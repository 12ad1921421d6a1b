import networkx as nx
import numpy as np
import pytest

from vyrelab.errors import InputError, LimitError
from vyrelab.traversal import arcs, sorting
from vyrelab.traversal.generators import grid_graph, kronecker_graph, uniform_graph


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 5), (4, 3)])
def test_grid_agrees_with_networkx(rows, columns):
    expected = nx.to_numpy_array(nx.grid_2d_graph(rows, columns), dtype=bool)
    assert np.array_equal(grid_graph(rows, columns).to_scipy().toarray(), expected)


def test_kronecker_has_the_arcs_that_its_probabilities_predict():
    scale, edge_factor = 9, 16
    chances = np.ones((1, 1))
    for _ in range(scale):
        chances = np.kron(chances, [[0.57, 0.19], [0.19, 0.05]])
    present = 1 - (1 - chances) ** (edge_factor << scale)
    graph = kronecker_graph(scale, edge_factor, directed=True)
    assert graph.edge_count == pytest.approx(present.sum(), rel=0.02)
    for axis in 0, 1:
        degrees = graph.to_scipy().sum(axis)
        assert degrees.max() == pytest.approx(present.sum(axis).max(), rel=0.1)
        assert degrees.argmax() != 0  # shuffled


def test_options_leave_the_edges_alone():
    directed = kronecker_graph(8, directed=True).to_scipy()
    typed = kronecker_graph(8, kinds=4)
    assert (typed.to_scipy() != directed + directed.T).nnz == 0
    assert np.bitwise_or.reduce(typed.kind_masks) == 15


def test_a_seed_gives_one_graph_on_any_number_of_cores(monkeypatch):
    fingerprints = []
    for threads, seed in (1, 0), (5, 0), (5, 1):
        for module in arcs, sorting:
            monkeypatch.setattr(module, "HOST_THREADS", threads)
        graph = uniform_graph(1 << 20, 1_100_000, seed=seed, directed=True)
        assert graph.edge_count > 1_099_990
        fingerprints.append(graph._arcs.fingerprint)
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


@pytest.mark.parametrize(
    "make",
    [
        lambda: kronecker_graph(40),
        lambda: kronecker_graph(28),
        lambda: uniform_graph(0, 1),
        lambda: uniform_graph(5, 10**12),
        lambda: grid_graph(10**6, 10**6),
        lambda: grid_graph(-1, 2),
    ],
)
def test_impossible_sizes_are_refused(make):
    with pytest.raises((InputError, LimitError)):
        make()
