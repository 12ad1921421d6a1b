import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from vyrelab.errors import InputError, InputTypeError, VyrelabError
from vyrelab.traversal.csr import CsrGraph


def rows(graph):
    return graph.to_pandas().to_numpy().tolist()


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("container", [sparse.coo_array, sparse.coo_matrix])
def test_every_scipy_format(form, container):
    dense = np.random.default_rng(0).random((6, 6)) < 0.3
    matrix = container(dense * 2.5)
    matrix = matrix.tobsr((2, 3)) if form == "bsr" else matrix.asformat(form)
    assert np.array_equal(CsrGraph.from_scipy(matrix).to_scipy().toarray(), dense)
    assert np.array_equal(CsrGraph.from_scipy(matrix, directed=False).to_scipy().toarray(), dense | dense.T)


def test_stored_zeros_are_edges_and_the_matrix_is_left_alone():
    matrix = sparse.csr_array(([0, 5], np.array([1, 2], np.int64), np.array([0, 1, 2, 2], np.int64)), shape=(3, 3))
    assert rows(CsrGraph.from_scipy(matrix)) == [[0, 1], [1, 2]]
    assert rows(CsrGraph.from_scipy(matrix, drop_zeros=True)) == [[1, 2]]
    assert matrix.data.tolist() == [0, 5]
    cancelling = sparse.coo_array(([1, -1], ([0, 0], [1, 1])), shape=(2, 2))
    assert rows(CsrGraph.from_scipy(cancelling)) == [[0, 1]]


def test_bad_matrices_are_refused():
    with pytest.raises(InputError, match="2 x 3, which is not square"):
        CsrGraph.from_scipy(sparse.csr_array((2, 3)))
    with pytest.raises(InputError, match="malformed"):
        CsrGraph.from_scipy(sparse.csr_array(([1], [7], [0, 1, 1]), shape=(2, 2)))
    with pytest.raises(InputTypeError, match="ndarray"):
        CsrGraph.from_scipy(np.eye(2))


@pytest.mark.parametrize("form", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_networkx_round_trip(form):
    original = form([((0, 1), "b", {"kind": "x"}), ("b", 3, {"kind": "y"}), (3, 3, {"kind": "x"})])
    original.add_edge("b", 3, kind="z")
    original.add_node("alone")
    returned = CsrGraph.from_networkx(original, kind="kind").to_networkx()
    ends = tuple if original.is_directed() else frozenset
    found, expected = ({(ends(edge[:2]), edge[2]) for edge in it.edges(data="kind")} for it in (returned, original))
    assert found == expected
    assert (set(returned), returned.size()) == (set(original), original.size())
    assert returned.is_directed() == original.is_directed()
    with pytest.raises(InputError, match="no attribute 'colour'"):
        CsrGraph.from_networkx(original, kind="colour")


@pytest.mark.parametrize("kind_count", [2, 40])
def test_pandas_round_trip(kind_count):
    frame = pd.DataFrame({"source": "a", "target": ["b"] * kind_count + ["c"], "kind": [*range(kind_count), 0]})
    pd.testing.assert_frame_equal(CsrGraph.from_pandas(frame, kind="kind").to_pandas(), frame)


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (["x", "y", "z"], {}, [1, 2]),
        (["weight", "Target", "Source"], {}, [3, 2]),
        (["id", "x", "y"], {}, [2, 3]),
        (["x", "y", "z"], {"source": "Z", "target": 0}, [3, 1]),
        (["x", "y", "z"], {"kind": "y"}, [1, 3, 2]),
        (["source", "target", "z"], {"source": "target"}, [2, 1]),
        ([2, 1, 0], {"source": 0, "target": 1}, [3, 2]),
    ],
)
def test_columns(names, options, expected):
    assert rows(CsrGraph.from_pandas(pd.DataFrame([[1, 2, 3]], columns=names), **options)) == [expected]


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["x", "y", "z"], {"source": "w"}, "no column 'w'"),
        (["x", "y", "z"], {"kind": 3}, "no column 3 among 3"),
        (["x", "y", "z"], {"source": 1, "target": "y"}, "both column 1"),
        (["x", "x", "z"], {"source": "x"}, "all named 'x'"),
        (["source", "Source", "target"], {}, "could each be the source"),
        (["target", "kind", "weight"], {}, "No column is named as the source"),
    ],
)
def test_unclear_columns_are_refused(names, options, message):
    with pytest.raises(VyrelabError, match=message):
        CsrGraph.from_pandas(pd.DataFrame([[1, 2, 3]], columns=names), **options)
