import gzip
import json

import networkx as nx
import pytest

from vyrelab.errors import InputError, LimitError, VyrelabWarning

pytestmark = pytest.mark.filterwarnings("error::vyrelab.errors.VyrelabWarning")
WRITERS = {
    "graphml": nx.generate_graphml,
    "gexf": nx.generate_gexf,
    "gml": nx.generate_gml,
    "pajek": nx.generate_pajek,
    "links": lambda graph: [json.dumps(nx.node_link_data(graph, edges="links"))],
    "edges": lambda graph: [json.dumps(nx.node_link_data(graph, edges="edges"))],
}


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("directed", [True, False])
def test_what_networkx_writes(form, directed, read):
    original = nx.MultiDiGraph() if directed else nx.MultiGraph()
    original.add_edge("é b", "a", how="calls", at="one", weight=2.5)
    original.add_edge("é b", "a", how="imports")
    original.add_node("alone")
    content = "\r\n".join(WRITERS[form](original))
    graph = read(gzip.compress(content.encode("utf-8-sig")), kind="how", site="at")
    assert (graph.labels.tolist(), graph.directed, graph.sites.tolist()) == (["a", "alone", "é b"], directed, ["one"])
    assert graph.to_pandas().to_numpy()[-2:, :3].tolist() == [["é b", "a", "calls"], ["é b", "a", "imports"]]
    assert graph.edge_count == (1 if directed else 2)
    assert graph.origin["attributes"] == "how as kind, at as site"
    assert "weight" in graph.origin["left out"]
    assert read(content.encode("utf-16"), encoding="utf-16", directed=False).edge_count == 2
    with pytest.raises(InputError, match=r"(?s)no attribute 'colour'.*'how'"):
        read(content, kind="colour")


def graphml(inside, above=""):
    return f'<graphml>{above}<graph edgedefault="directed">{inside}</graph></graphml>'


EDGE = '<edge source="a" target="b"/>'
VERTICES = '% a remark\n*Vertices 3\n1 "a"\n2 "b" 0.1 0.2\n3 c\n'


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (
            graphml(EDGE, '<key id="k" for="edge" attr.name="how" attr.type="string"><default>x</default></key>'),
            {"kind": "how"},
            {("a", "b", "x")},
        ),
        ("graph [ directed 1 node [ id 1 ] node [ id 2 ]" + " edge [ source 2 target 1 ]" * 2 + "]", {}, {(2, 1)}),
        (VERTICES + "*Arcs\n*Edges\n1 2\n", {}, {("a", "b"), ("b", "a")}),
        (VERTICES + "*Edges\n1 2\n\n*Arcs\n3 1 5\n", {}, {("a", "b"), ("b", "a"), ("c", "a")}),
        (VERTICES + '*Arcs :1 "x"\n1 2\n*Arcs :2 "y"\n2 3\n', {"kind": "relation"}, {("a", "b", "x"), ("b", "c", "y")}),
        ("*vertices 3\n*arcslist\n1 2 3\n", {}, {(1, 2), (1, 3)}),
        ("*Vertices 2\n*Matrix\n0 0\n0.5 0\n", {}, {(2, 1)}),
        ('{"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": 1, "target": 0}]}', {}, {("b", "a")}),
        ('{"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": "b", "target": "a"}]}', {}, {("b", "a")}),
        ('[["b", "a"]]', {}, {("b", "a")}),
        ('[{"to": 1, "from": 2}]', {}, {(2, 1)}),
    ],
)
def test_what_other_programs_write(content, options, expected, edges):
    assert edges(content, **options) == expected


def test_nodes_that_share_a_label_stay_apart(edges):
    with pytest.warns(VyrelabWarning, match="named by their ids"):
        assert edges('*Vertices 2\n1 "a"\n2 "a"\n*Arcs\n1 2\n') == {(1, 2)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (graphml(EDGE)[:-5], "not GraphML"),
        (graphml(f'{EDGE}<node id="c"><graph>{EDGE}</graph></node>'), "2 edges, of which NetworkX reads 1"),
        (graphml('<edge source="a"/>'), "lacks an end"),
        (VERTICES + "*Arcs\n1 4\n", "not among its 3 vertices"),
        ('{"nodes": [{"id": "a"}], "links": [{"source": 0, "target": 0}]}', "ends at 0, which is no node's id"),
        pytest.param("[" * 100_000, "RecursionError", id="deep JSON"),
        pytest.param("graph [" + " a [" * 10_000, "RecursionError", id="deep GML"),
    ],
)
def test_refusals(content, message, read):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize("content", ['<!DOCTYPE graphml [<!ENTITY a "aa">]>' + graphml("&a;"), "*Vertices 99999999\n"])
def test_small_files_cannot_ask_for_much_memory(content, read):
    with pytest.raises(LimitError):
        read(content)
