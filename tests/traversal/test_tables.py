import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from vyrelab.errors import InputError, VyrelabError, VyrelabWarning
from vyrelab.traversal import encoding
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.readers import read_graph

pytestmark = pytest.mark.filterwarnings("error::vyrelab.errors.VyrelabWarning")
PAIRS = [["a", "b"], ["b", "c"]]
FRAME = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "n": [5, 6], "m": [6, 7]})
UNNAMED = FRAME.set_axis(["who", "whom", "n", "m"], axis=1)


def rows(graph):
    return graph.to_pandas().to_numpy().tolist()


@pytest.mark.parametrize(
    "table",
    [
        FRAME.groupby(["source", "target"]).sum(),
        FRAME.groupby(["target", "source"]).size(),
        FRAME.set_index("source"),
        FRAME.set_index(["n", "m"]),
        UNNAMED.groupby(["who", "whom"]).sum(),
        UNNAMED.set_index("who")[["whom"]],
        UNNAMED.rename_axis("row"),
        pd.concat({"x": UNNAMED}),
        pa.table(FRAME[["n", "target", "source"]]),
        pa.table(FRAME).to_batches()[0],
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        PAIRS,
        np.array(PAIRS),
        nx.DiGraph(PAIRS).edges(data=True),
        FRAME.to_dict("records"),
        list(FRAME[["target", "source"]].itertuples(index=False)),
    ],
)
def test_tables(table):
    assert rows(CsrGraph.from_pandas(table)) == rows(read_graph(table)) == PAIRS


def test_pairs_and_arrow_columns():
    assert rows(CsrGraph.from_edges(iter(PAIRS), kinds=["x", "y"])) == [["a", "b", "x"], ["b", "c", "y"]]
    assert rows(CsrGraph.from_edges([((0, 1), 2**70)])) == [[(0, 1), 2**70]]
    assert rows(CsrGraph.from_edges(pa.array([1, 2]), pa.chunked_array([[2], [3]]))) == [[1, 2], [2, 3]]
    assert CsrGraph.from_edges([], nodes=[1]).node_count == 1


@pytest.mark.parametrize("edges", [["ab", "cd"], [(1, 2), (3,)], [(1, 2, 3)], {1: 2}, nx.grid_2d_graph(2, 2), FRAME, 7])
def test_what_is_no_list_of_pairs(edges):
    with pytest.raises(VyrelabError):
        CsrGraph.from_edges(edges)


@pytest.mark.parametrize("sources", [[1, 2, 3], [1.0, 2.0, 3.0], [b"1", b"2", b"3"]])
def test_a_node_in_two_types(sources):
    with pytest.warns(VyrelabWarning, match="and '2' are of different types"):
        CsrGraph.from_pandas(pd.DataFrame({"source": sources, "target": ["2", "3", "x"]}))


@pytest.mark.parametrize(
    "frame",
    [
        *(nx.to_pandas_adjacency(nx.path_graph(nodes)) for nodes in (2, 3, 200, "ab", "abc", [5, 3, 9])),
        nx.to_pandas_adjacency(nx.path_graph("abc")).reset_index(),
        pd.DataFrame(nx.to_numpy_array(nx.path_graph(4), dtype=int)),
        pd.crosstab(FRAME.source, FRAME.target),
    ],
)
def test_matrices_are_refused(frame):
    with pytest.raises(InputError, match="adjacency matrix"):
        CsrGraph.from_pandas(frame)


def test_a_frame_is_judged_as_a_file_is():
    frame = pd.DataFrame({"id": [7, 8], "how": ["x", "y"], "who": ["a", "b"], "whom": ["b", "c"]})
    with pytest.raises(InputError, match="source='who', target='whom'"):
        CsrGraph.from_pandas(frame)


def test_kinds_and_sites_come_back():
    graph = CsrGraph.from_edges([1, 1, 2], [2, 2, 3], ["call", "call", "flow"], sites=[7, 8, None])
    returned = CsrGraph.from_pandas(graph.to_pandas(), kind="kind", site="site")
    pd.testing.assert_frame_equal(returned.to_pandas(), graph.to_pandas())
    with pytest.warns(VyrelabWarning, match="pass kind='kind'"):
        assert CsrGraph.from_pandas(graph.to_pandas()).origin["left out"].startswith("kind, site:")
    mixed = graph.to_pandas().assign(Type=["Undirected", "Directed", "Directed"])
    assert [2, 1, "call", 7] in rows(CsrGraph.from_pandas(mixed, kind="kind", site="site"))[:3]


def test_weights_that_are_left_out_are_noted():
    assert CsrGraph.from_scipy(sparse.eye_array(2)).origin == {}
    assert CsrGraph.from_scipy(2 * sparse.eye_array(2)).origin["left out"].startswith("values:")
    assert CsrGraph.from_networkx(nx.Graph([(1, 2, {"cost": 3})])).origin["left out"].startswith("cost:")


@pytest.mark.parametrize("pool", [["", "a", "é", "ab", "ba", *map(str, range(300))], list(range(-200, 700, 3))])
def test_chunked_columns_are_encoded_as_numpy_would(pool, monkeypatch):
    monkeypatch.setattr(encoding, "_PIECE", 64)
    cells = np.random.default_rng(0).choice(pool, (2, 700))
    chunked = [pa.chunked_array([whole[:100], whole[:0], whole[100:]]) for whole in map(pa.array, cells.tolist())]
    labels, codes = encoding.encode(dict(zip("ab", map(pd.arrays.ArrowExtensionArray, chunked), strict=True)))
    expected, positions = np.unique(cells, return_inverse=True)
    assert labels.tolist() == expected.tolist()
    assert np.array_equal(codes, positions.reshape(2, -1))
