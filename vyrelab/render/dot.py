"""A diagram as plain data, and in Graphviz's language. Names only ever appear in labels; ids are made up.

A box, a cluster or an arrow with a `key` can be picked and marked on a canvas, where its `tip` shows under the pointer.
"""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import graphviz

from vyrelab.render.palette import BLUE, GREY

INK, PAPER, SLATE = "#1c2128", "#f6f8fa", "#57606a"
LARGE, SMALL, LINE = 12, 10, 13  # in points: the two sizes of type, and the step between lines
PILL_HEIGHT = 16
_ADVANCE = 0.61  # of a monospaced letter, in ems


@dataclass(frozen=True)
class Box:
    """A node or a value. `detail` follows the title, and `notes` stand below. All text has been through `visible`."""

    id: str
    title: str
    detail: str = ""
    notes: Sequence[str] = ()
    dark: bool = False
    outline: str = GREY
    fill: str = PAPER  # a light one, as the text is dark
    key: str = ""
    tip: str = ""

    @property
    def size(self) -> tuple[float, float]:
        first = text_width(self.title, LARGE) + text_width(f" {self.detail}" if self.detail else "", SMALL)
        return max([first, *(text_width(note, SMALL) for note in self.notes)]) + 16, 22 + LINE * len(self.notes)


@dataclass(frozen=True)
class Cluster:
    title: str
    boxes: Sequence[Box]
    colour: str = BLUE
    weight: float = 1
    shade: float = 0.13  # the opacity of its fill
    key: str = ""
    tip: str = ""


@dataclass(frozen=True)
class Arrow:
    """An edge between two boxes, dashed if it has a label and is not `solid`."""

    tail: str
    head: str
    label: str = ""
    colour: str = GREY
    weight: float = 1
    solid: bool = False
    key: str = ""
    tip: str = ""
    points: str = "forward"  # or "back", "both" or "none". It is laid out from tail to head whichever way it points.

    @property
    def dashed(self) -> bool:
        return bool(self.label) and not self.solid


@dataclass(frozen=True)
class Diagram:
    """Boxes and arrows that have yet to be laid out.

    Arrows run down the page or, with `across`, to the right. So do the unseen ones that keep boxes `in_order`.
    """

    boxes: Sequence[Box]
    arrows: Sequence[Arrow]
    clusters: Sequence[Cluster] = ()
    caption: Sequence[str] = ()
    across: bool = False
    in_order: Sequence[tuple[str, str]] = ()

    @property
    def every_box(self) -> list[Box]:
        return [*self.boxes, *(box for each in self.clusters for box in each.boxes)]


def text_width(text: str, size: int) -> float:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text) * size * _ADVANCE


def pill_width(text: str) -> int:
    return round(text_width(text, SMALL)) + 10


def to_graphviz(diagram: Diagram, blank: bool = False, roomy: bool = False) -> graphviz.Digraph:
    """The diagram as a graph to lay out.

    `blank` gives only what decides the layout, so that a highlight moves nothing: room for each label, and no look.
    `roomy` makes the arrows long enough to be clicked.
    """

    def pill(text: str) -> str:
        cell = f'<td fixedsize="true" width="{pill_width(text)}" height="{PILL_HEIGHT}"></td>'
        return f'<<table border="0" cellspacing="1"><tr>{cell}</tr></table>>' if blank else _label(text)

    def add_boxes(parent: graphviz.Digraph, boxes: Iterable[Box]) -> None:
        for box in boxes:
            if blank:
                width, height = (str(round(points / 72, 3)) for points in box.size)
                parent.node(box.id, "", width=width, height=height, fixedsize="true")
            else:
                look = {"fillcolor": SLATE, "fontcolor": "white"} if box.dark else {}
                look |= {} if box.outline == GREY else {"color": box.outline}
                parent.node(box.id, _label(f"{box.title} {box.detail}".strip(), *box.notes), **look)

    def stroke(each: Cluster | Arrow, style: str) -> dict[str, str]:
        return {} if blank else {"color": each.colour, "penwidth": str(each.weight), "style": style}

    font = {"fontname": "monospace", "fontsize": str(SMALL)}
    shape = {"shape": "box", "style": "rounded,filled", "color": GREY, "fillcolor": PAPER, "height": "0.3"}
    graph = graphviz.Digraph(
        graph_attr=font | {"ranksep": "0.2", "nodesep": "0.25", "newrank": "true"},
        node_attr=font | shape,
        edge_attr=font | {"arrowsize": "0.6"},
    )
    if roomy:
        graph.graph_attr.update(ranksep="0.32")
    if diagram.across:
        graph.graph_attr.update(rankdir="LR", ranksep="0.4", nodesep="0.1")
    add_boxes(graph, diagram.boxes)
    for k, cluster in enumerate(diagram.clusters):
        with graph.subgraph(name=f"cluster_{k}") as inner:
            inner.attr(label=pill(cluster.title), labeljust="l", margin="7", **stroke(cluster, "rounded"))
            add_boxes(inner, cluster.boxes)
    for k, arrow in enumerate(diagram.arrows):
        look = stroke(arrow, "dashed" if arrow.dashed else "solid")
        look |= {} if blank or arrow.points == "forward" else {"dir": arrow.points}
        graph.edge(arrow.tail, arrow.head, pill(arrow.label) if arrow.label else None, id=str(k), **look)
    for pair in diagram.in_order:
        graph.edge(*pair, style="invis")
    if diagram.caption and not blank:
        graph.attr(label=_label(*diagram.caption))
    return graph


def _label(*lines: str) -> str:
    """A label of these lines, escaped: Graphviz would read entities, angle brackets and backslashes."""
    return graphviz.nohtml("\\n".join(graphviz.escape(line.replace("&", "&amp;")) for line in lines))
