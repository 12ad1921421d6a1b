import networkx as nx
import pytest

from vyrelab.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::vyrelab.errors.VyrelabWarning")


@pytest.mark.parametrize(
    "content",
    [
        "5 2\n2\n1 4\n\n2\n\n",
        "% a remark\r\n5 2 0\r\n 2 \r\n% another\r\n1\t4\r\n\r\n2",
        "5 2 1\n2 3\n1 3 4 5\n\n2 5\n\n\n",
        "5 2 010 2\n3 3 2\n3 3 1 4\n3 3\n3 3 2\n3 3\n",
        "5 2 111\n3 3 2 5\n3 3 1 5 4 5\n3 3\n3 3 2 5\n3 3\n",
    ],
)
def test_metis(content, read, edges):
    assert edges(content, "x.graph") == {(1, 2), (2, 1), (2, 4), (4, 2)}
    graph = read(content, format="metis")
    assert (graph.node_count, graph.directed) == (5, False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("3 2\n2\n1 3\n", "declares 3 nodes and 2 edges, but 2 lines follow"),
        ("2 1\n2\n0\n", "Line 3: expected nodes from 1 to 2, got '0'"),
        ("5 3\n3 4\n4 5\n", "format='edgelist'"),
        ("a b\n", "format='edgelist'"),
    ],
)
def test_what_is_no_metis_file(content, message, read):
    with pytest.raises(InputError, match=message):
        read(content, "x.graph")


@pytest.mark.parametrize("content", ["1 2 3\n2 3\n4\n", "# x\n1,2, 3\n\n2,3,\n4,,\n", "1: 2 3\n2: 3\n4:\n"])
def test_adjacency_lists(content, read, edges):
    assert edges(content, "x.adjlist") == {(1, 2), (1, 3), (2, 3)}
    assert read(content, format="adjlist").labels.tolist() == [1, 2, 3, 4]


def test_what_networkx_writes(edges):
    graph = nx.DiGraph([("a", "b#1"), ("a", "007"), ("b#1", "a")])
    assert edges("\n".join(nx.generate_adjlist(graph)), "x.adjlist") == set(graph.edges)
    with pytest.raises(InputError, match="multiline"):
        edges("\n".join(nx.generate_multiline_adjlist(graph)), "x.adjlist")


@pytest.mark.parametrize(
    "content", ["1 2\n2 3\n3 1\n", "a b\nb c\nc a\n", "# ring\n0,1\n1,2\n2,0\n", "3 9\n9 4\n4 3\n"]
)
def test_an_edge_list_may_be_named_as_metis_files_are(content, edges):
    assert edges(content, "ring.graph") == edges(content, "ring.txt")
    assert len(edges("3 3\n2 3\n1 3\n1 2\n", "ring.graph")) == 6
