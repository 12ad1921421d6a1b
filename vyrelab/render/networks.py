"""The picture of a small CsrGraph, and the look of an edge in any picture of one."""

from collections.abc import Hashable
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np

from vyrelab.render.dot import Arrow, Box, Diagram
from vyrelab.render.palette import AMBER, BLUE, GREEN, GREY, PINK, RED, TEAL
from vyrelab.render.svg import to_svg
from vyrelab.traversal.arcs import NO_SITE, Edges
from vyrelab.traversal.csr import CsrGraph
from vyrelab.wording import visible

MOST_NODES, MOST_ARCS = 32, 96
NAME_WIDTH = 32
_KIND_COLOURS = BLUE, AMBER, GREEN, RED, TEAL, PINK  # purple marks what is chosen
_WIDEST = 860  # in pixels: about a notebook's cell


def is_small(graph: CsrGraph) -> bool:
    return 0 < graph.node_count <= MOST_NODES and graph.edge_count <= MOST_ARCS


def kind_colour(kind: int) -> str:
    """By the kind's position, which every subgraph keeps."""
    return _KIND_COLOURS[kind % len(_KIND_COLOURS)]


def kind_name(graph: CsrGraph, kind: int) -> Hashable:
    return graph.kinds[kind] if graph.kinds else f"{1 << kind:#x}"


def edge_names(graph: CsrGraph, edges: Edges, most: int, width: int) -> str:
    """The kinds and sites of the first `most` of some edges, and how many others there are."""
    if graph._arcs.classes is None and not len(graph.sites):
        return ""
    names = []
    for kind, site in zip(edges.kinds[:most].tolist(), edges.sites[:most].tolist(), strict=True):
        name = "" if graph._arcs.classes is None else visible(kind_name(graph, kind), width)
        names.append(name if site == NO_SITE else f"{name} at {visible(graph.sites[site], width)}".lstrip())
    return ", ".join(names) + (f" +{len(edges.kinds) - most:,}" if len(edges.kinds) > most else "")


def arrow(graph: CsrGraph, tail: str, head: str, edges: Edges) -> Arrow:
    """One arrow for the edges between two nodes, in their kind's colour if they have just one."""
    label, kinds = edge_names(graph, edges, 2, 20), np.unique(edges.kinds)
    colour = kind_colour(int(kinds[0])) if label and len(kinds) == 1 else GREY
    return Arrow(tail, head, label, colour, solid=True, points="forward" if graph.directed else "none")


def by_pair(graph: CsrGraph, edges: Edges) -> dict[tuple[int, int], Edges]:
    """The edges from each node to each other. Those of an undirected graph come once."""
    edges = edges if graph.directed else edges.take(edges.sources <= edges.targets)
    pairs = edges.sources.astype(np.int64) * graph.node_count + edges.targets
    return {divmod(pair, graph.node_count): edges.take(pairs == pair) for pair in np.unique(pairs).tolist()}


def picture(graph: CsrGraph, pairs: dict[tuple[int, int], Edges]) -> str:
    """The whole graph as SVG. It runs to the right, unless that is too wide and running down is narrower."""
    boxes = [Box(f"n{k}", visible(label, NAME_WIDTH)) for k, label in enumerate(graph.labels.tolist())]
    arrows: dict[tuple[int, int], Arrow] = {}
    for (source, target), edges in pairs.items():
        if (back := arrows.get((target, source))) and all(map(np.array_equal, edges[2:], pairs[target, source][2:])):
            arrows[target, source] = replace(back, points="both")
        else:
            arrows[source, target] = arrow(graph, f"n{source}", f"n{target}", edges)
    diagram = Diagram(boxes, list(arrows.values()))
    across = to_svg(replace(diagram, across=True))
    return across if _width(across) <= _WIDEST else min(across, to_svg(diagram), key=_width)


def _width(svg: str) -> int:
    return int(ElementTree.fromstring(svg).attrib["width"])
