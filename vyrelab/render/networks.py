"""The picture of a small CsrGraph, and the look of an edge in any picture of one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from xml.etree import ElementTree

import pandas as pd

from vyrelab.render.dot import Arrow, Box, Diagram
from vyrelab.render.palette import AMBER, BLUE, GREEN, GREY, PINK, RED, TEAL
from vyrelab.render.svg import to_svg
from vyrelab.traversal.arcs import MASK_BITS
from vyrelab.traversal.csr import CsrGraph
from vyrelab.wording import visible

MOST_NODES, MOST_ARCS = 32, 96
NAME_WIDTH = 32
_KIND_COLOURS = BLUE, AMBER, GREEN, RED, TEAL, PINK  # purple marks what is chosen
_WIDEST = 860  # in pixels: about a notebook's cell


class EdgeFacts(NamedTuple):
    """An edge's kind, by position and by name, and its site."""

    kind: int = 0
    name: str = ""
    site: str | None = None


EdgesByEnds = dict[tuple[int, int], list[EdgeFacts]]  # by the positions of their source and target


def is_small(graph: CsrGraph) -> bool:
    return 0 < graph.node_count <= MOST_NODES and graph.edge_count <= MOST_ARCS


def kind_colour(kind: int) -> str:
    """By the kind's position, which every subgraph keeps."""
    return _KIND_COLOURS[kind % len(_KIND_COLOURS)]


def edges_of(graph: CsrGraph) -> EdgesByEnds:
    """The edges from each node to each other. It is for graphs of few nodes."""
    found: EdgesByEnds = defaultdict(list)
    nodes, kinds = ({name: k for k, name in enumerate(names)} for names in (graph.labels.tolist(), graph.kinds))
    for row in graph.to_pandas().to_dict("records"):
        edges, site = found[nodes[row["source"]], nodes[row["target"]]], row.get("site")
        if "kind" in row:
            edges.append(EdgeFacts(kinds[row["kind"]], str(row["kind"]), None if pd.isna(site) is True else str(site)))
        elif "kind_mask" in row:
            edges += [EdgeFacts(bit, f"{1 << bit:#x}") for bit in range(MASK_BITS) if row["kind_mask"] >> bit & 1]
        else:
            edges.append(EdgeFacts())
    return dict(sorted(found.items()))


def edge_names(edges: Sequence[EdgeFacts], most: int, width: int) -> str:
    """The kinds and sites of the first `most` of some edges, and how many others there are."""
    named = [edge for edge in edges if edge.name]
    names = (" at ".join(visible(part, width) for part in edge[1:] if part is not None) for edge in named[:most])
    return ", ".join(names) + (f" +{len(named) - most:,}" if len(named) > most else "")


def arrow(tail: str, head: str, edges: Sequence[EdgeFacts], directed: bool) -> Arrow:
    """One arrow for the edges between two nodes, in their kind's colour if they have just one."""
    label, kinds = edge_names(edges, 2, 20), {edge.kind for edge in edges}
    colour = kind_colour(kinds.pop()) if label and len(kinds) == 1 else GREY
    return Arrow(tail, head, label, colour, solid=True, points="forward" if directed else "none")


def picture(graph: CsrGraph, pairs: EdgesByEnds) -> str:
    """The whole graph as SVG. It runs to the right, unless that is too wide and running down is narrower."""
    boxes = [Box(f"n{k}", visible(label, NAME_WIDTH)) for k, label in enumerate(graph.labels.tolist())]
    arrows: dict[tuple[int, int], Arrow] = {}
    for (source, target), edges in pairs.items():
        if (back := arrows.get((target, source))) and edges == pairs[target, source]:
            arrows[target, source] = replace(back, points="both")
        else:
            arrows[source, target] = arrow(f"n{source}", f"n{target}", edges, graph.directed)
    diagram = Diagram(boxes, list(arrows.values()))
    across = to_svg(replace(diagram, across=True))
    return across if _width(across) <= _WIDEST else min(across, to_svg(diagram), key=_width)


def _width(svg: str) -> int:
    return int(ElementTree.fromstring(svg).attrib["width"])
