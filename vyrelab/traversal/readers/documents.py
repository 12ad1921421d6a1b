"""GraphML, GEXF, GML, Pajek and node-link JSON, which NetworkX parses.

What is here keeps it from dropping, merging or turning edges in silence.
"""

import io
import json
import re
from collections.abc import Callable
from typing import IO, Any
from xml.parsers import expat

from vyrelab.errors import InputError, LimitError, VyrelabError, warn
from vyrelab.traversal.arcs import GraphParts
from vyrelab.traversal.conversions import from_networkx
from vyrelab.traversal.labels import shown
from vyrelab.traversal.libraries import nx
from vyrelab.traversal.readers.cells import PLAIN_INTEGER
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.readers.text import undecodable
from vyrelab.traversal.tables import from_table

_OTHERWISE = "Export it again, or read it with NetworkX and use CsrGraph.from_networkx."
_MAX_UNLISTED = 1 << 18  # vertices that a Pajek file may declare beyond its size; NetworkX holds each in a dict


def read(form: str, stream: IO[bytes], options: ReadOptions) -> GraphParts:
    title, parse = READERS[form]
    content: Any = stream.read()
    if form not in ("graphml", "gexf") or options.encoding != ReadOptions.encoding:  # XML names its own encoding
        try:
            content = io.TextIOWrapper(io.BytesIO(content), options.encoding).read()
        except UnicodeError as error:
            raise undecodable(options.encoding, f"as {error}") from None
    try:
        graph = parse(content)
    except (VyrelabError, MemoryError):
        raise
    except Exception as error:  # NetworkX meets bad input with whatever Python raises, RecursionError included
        cause = f"It is not {title} that NetworkX reads ({type(error).__name__}: {str(error)[:300]})."
        raise InputError(cause, f"{_OTHERWISE} If it is an edge list, pass format='edgelist'.") from None
    if isinstance(graph, list):
        options.only("a JSON list", "source", "target", "kind", "site", "directed")
        return from_table(graph, options.columns, options.directed)
    options.only(title, "kind", "site", "directed")
    if options.directed and not graph.is_directed():
        raise InputError(
            "It says that it is undirected, and NetworkX does not keep the way that each edge is written.",
            "Leave out directed=True, or make the file say that it is directed.",
        )
    return from_networkx(graph, options.kind, options.site, options.directed)


def _from_xml(content: bytes | str, parse: Callable[[IO[bytes]], Any]) -> Any:
    if isinstance(content, str):
        content = re.sub(r"\A\s*<\?xml[^>]*>", "", content).encode()
    content, edge_count = content.lstrip(), 0

    def refuse_definitions(name: str, system: str | None, public: str | None, has_definitions: bool) -> None:
        if has_definitions:
            raise LimitError("Its DOCTYPE has definitions, which can expand without bound.", "Remove the DOCTYPE.")

    def count(tag: str, attributes: dict[str, str]) -> None:
        nonlocal edge_count
        if tag.rpartition(":")[2] == "edge":
            edge_count += 1
            if not {"source", "target"} <= attributes.keys():
                raise InputError(f"Line {parser.CurrentLineNumber:,}: an edge lacks an end.", "Give it both.")

    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler, parser.StartElementHandler = refuse_definitions, count
    parser.Parse(content, True)
    graph = parse(io.BytesIO(content))
    if graph.number_of_edges() < edge_count:
        raise InputError(
            f"It has {edge_count:,} edges, of which NetworkX reads {graph.number_of_edges():,}.",
            "Export one graph, with no graphs nested in it, whose edges have ids that differ.",
        )
    return graph


def _graphml(content: bytes | str) -> Any:
    return _with_defaults(_from_xml(content, lambda file: nx.read_graphml(file, force_multigraph=True)))


def _gexf(content: bytes | str) -> Any:
    return _with_defaults(_from_xml(content, nx.read_gexf))


def _with_defaults(graph: Any) -> Any:
    for *_, attributes in graph.edges(data=True):
        attributes.pop("id", None)
        attributes |= graph.graph.get("edge_default", {}) | attributes
    return graph


def _gml(text: str) -> Any:
    # Most writers leave out `multigraph 1`, without which NetworkX refuses a repeated edge.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", re.sub(r"\bmultigraph\s+[01]\b", "", text), count=1)
    graph = nx.parse_gml(text, label=None)
    names = (attributes.get("label", attributes.get("name")) for attributes in graph.nodes.values())
    return _labelled(graph, dict(zip(graph, names, strict=True)))


def _labelled(graph: Any, labels: dict[Any, Any]) -> Any:
    """The graph with labels in place of ids, if each node has one of its own."""
    if len(set(labels.values())) == len(graph) and None not in labels.values():
        are_integers = all(isinstance(label, str) and PLAIN_INTEGER.fullmatch(label) for label in labels.values())
        return nx.relabel_nodes(graph, {node: int(it) for node, it in labels.items()} if are_integers else labels)
    if any(labels.values()):
        warn("Some nodes have no label or share one, so all are named by their ids.")
    return graph


def _pajek(text: str) -> Any:
    """NetworkX gets a section at a time, as it takes all after the first heading of edges for more of the same."""
    above, *parts = re.split(r"(?m)^[ \t]*\*(\w+)(.*)", re.sub(r"(?m)^[ \t]*%.*", "", text))
    graph, labels, undirected = nx.MultiDiGraph(), dict[int, str](), []
    for heading, rest, body in zip(map(str.lower, parts[::3]), parts[1::3], parts[2::3], strict=True):
        lines = [line for line in body.split("\n") if line.strip()]
        if heading == "vertices" and not graph:
            if (count := int(rest.split()[0])) > len(text) + _MAX_UNLISTED:
                raise LimitError(f"It declares {count:,} vertices, nearly all with no edge.", "Correct the count.")
            graph.add_nodes_from(range(1, count + 1))
            listed = (re.match(r'\s*(\d+)\s+(?:"([^"]*)"|(\S+))', line) for line in lines)
            labels = {int(found[1]): found[2] or found[3] for found in listed if found}
        elif heading in ("arcs", "edges", "arcslist", "edgeslist", "matrix"):
            edges = _pajek_edges(heading, lines, len(graph))
            relation = re.match(r'\s*:\s*(\d+)\s*(?:"(.*)")?', rest)
            for source, target, attributes in edges:
                if source not in graph or target not in graph:
                    raise ValueError(f"the edge {source} {target} is not among its {len(graph):,} vertices")
                attributes |= {"relation": relation[2] or int(relation[1])} if relation else {}
            if heading.startswith("edges"):
                undirected += edges
            else:
                graph.add_edges_from(edges)
        elif heading in ("partition", "vector", "permutation", "cluster"):
            break  # a project's other data
        elif heading != "network":
            raise ValueError(f"it has a section *{heading} that is unknown, or of a second network")
    if above.strip() or not graph:
        raise ValueError("it does not start with *Vertices")
    if undirected and not graph.number_of_edges():
        graph = nx.MultiGraph(graph)
    else:
        graph.add_edges_from((target, source, attributes) for source, target, attributes in undirected)
    graph.add_edges_from(undirected)
    return _labelled(graph, {node: labels.get(node) for node in graph})


def _pajek_edges(heading: str, lines: list[str], count: int) -> list[tuple[int, int, dict[str, Any]]]:
    if heading == "matrix":
        cells = " ".join(lines).split()
        if len(cells) != count**2:
            raise ValueError(f"its matrix is not {count} x {count}")
        return [(at // count + 1, at % count + 1, {"weight": cell}) for at, cell in enumerate(cells) if float(cell)]
    if heading.endswith("list"):
        part = nx.parse_adjlist(lines, create_using=nx.MultiDiGraph)
    elif (part := nx.parse_pajek(["*vertices 0", "*arcs", *lines])).number_of_edges() < len(lines):
        raise ValueError("an edge lacks an end")
    return [(int(source), int(target), attributes) for source, target, attributes in part.edges(data=True)]


def _json(text: str) -> Any:
    data = json.loads(text)
    if isinstance(data, list):
        return data
    key = next((key for key in ("edges", "links") if key in data), None)
    if key is None or not isinstance(data.get("nodes"), list):
        raise InputError(
            f"It is JSON with the keys {shown(list(data))}, where node-link data has nodes, and edges or links.",
            "Load it, and pass its edges to CsrGraph.from_edges.",
        )
    nodes, edges = [node if isinstance(node, dict) else {"id": node} for node in data["nodes"]], data[key]
    source, target = ("from", "to") if edges and "from" in edges[0] else ("source", "target")
    # D3 gives nodes no ids, and links them by position or by name.
    by_position = all(isinstance(edge[source], int) for edge in edges) and not any("id" in node for node in nodes)
    name = "id" if by_position or any("id" in node for node in nodes) else "name"
    data = {"directed": data.get("directed", True), "nodes": nodes, key: edges}
    graph = nx.node_link_graph(data, source=source, target=target, name=name, edges=key)
    if nodes and len(graph) > len(nodes):
        raise InputError(f"An edge ends at {shown(list(graph)[-1])}, which is no node's {name}.", "List every node.")
    return _labelled(graph, dict(graph.nodes(data="name"))) if by_position else graph


READERS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "graphml": ("GraphML", _graphml),
    "gexf": ("GEXF", _gexf),
    "gml": ("GML", _gml),
    "pajek": ("Pajek", _pajek),
    "json": ("node-link JSON", _json),
}
