"""A diagram as plain data, and in Graphviz's language. Names only ever appear in labels; ids are made up."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from vyrelab.render.palette import BLUE, GREY

INK, PAPER, SLATE = "#1c2128", "#f6f8fa", "#57606a"
LARGE, SMALL, LINE = 12, 10, 13  # in points: the two sizes of type, and the step between lines
PILL_HEIGHT = 16
_ADVANCE = 0.61  # of a monospaced letter, in ems


@dataclass(frozen=True)
class Box:
    """`detail` follows the title in small type, and `notes` stand below. Text here has been through `visible`."""

    id: str
    title: str
    detail: str = ""
    notes: Sequence[str] = ()
    dark: bool = False

    @property
    def size(self) -> tuple[float, float]:
        first = text_width(self.title, LARGE) + text_width(self.detail and f" {self.detail}", SMALL)
        return max([first, *(text_width(note, SMALL) for note in self.notes)]) + 16, 22 + LINE * len(self.notes)


@dataclass(frozen=True)
class Cluster:
    title: str
    boxes: Sequence[Box]
    colour: str = BLUE
    weight: float = 1


@dataclass(frozen=True)
class Arrow:
    """One with a label is dashed."""

    tail: str
    head: str
    label: str = ""
    colour: str = GREY
    weight: float = 1


@dataclass(frozen=True)
class Diagram:
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]
    clusters: Sequence[Cluster] = ()
    caption: Sequence[str] = ()


def text_width(text: str, size: int) -> float:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text) * size * _ADVANCE


def pill_width(text: str) -> int:
    return round(text_width(text, SMALL)) + 10


def to_dot(diagram: Diagram, blank: bool = False) -> str:
    """`blank` gives only what decides the layout, so a highlight moves nothing: room for each label, and no look."""

    def pill(text: str) -> str:
        cell = f'<td fixedsize="true" width="{pill_width(text)}" height="{PILL_HEIGHT}"></td>'
        return f'<<table border="0" cellspacing="1"><tr>{cell}</tr></table>>' if blank else _quoted(text)

    def box(each: Box) -> str:
        if blank:
            width, height = (round(points / 72, 3) for points in each.size)
            return _statement(each.id, '""', width=width, height=height, fixedsize=True)
        look = {"fillcolor": SLATE, "fontcolor": "white"} if each.dark else {}
        return _statement(each.id, _quoted(f"{each.title} {each.detail}".strip(), *each.notes), **look)

    def stroke(each: Cluster | Arrow, style: str) -> dict[str, object]:
        return {} if blank else {"color": each.colour, "penwidth": each.weight, "style": style}

    font = {"fontname": "monospace", "fontsize": SMALL}
    rows = [
        _statement("graph", **font, ranksep=0.2, nodesep=0.25, newrank=True),
        _statement("node", **font, shape="box", style="rounded,filled", color=GREY, fillcolor=PAPER, height=0.3),
        _statement("edge", **font, arrowsize=0.6),
        *map(box, diagram.boxes),
    ]
    for k, each in enumerate(diagram.clusters):
        settings = _statement("graph", pill(each.title), labeljust="l", margin=7, **stroke(each, "rounded"))
        rows += _block(f"subgraph cluster_{k}", [settings, *map(box, each.boxes)])
    for k, arrow in enumerate(diagram.arrows):
        look = stroke(arrow, "dashed" if arrow.label else "solid")
        rows.append(_statement(f"{arrow.tail} -> {arrow.head}", arrow.label and pill(arrow.label), id=k, **look))
    if diagram.caption and not blank:
        rows.append(_statement("graph", _quoted(*diagram.caption)))
    return "\n".join(_block("digraph", rows)) + "\n"


def _quoted(*lines: str) -> str:
    """Graphviz reads entities in a label, and backslashes: \\N would become the node's id."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'


def _statement(subject: str, label: str = "", /, **attributes: object) -> str:
    pairs = [f"label={label}"] * bool(label) + [f'{name}="{value}"' for name, value in attributes.items()]
    return f"{subject} [{', '.join(pairs)}]"


def _block(head: str, rows: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"  {row}" for row in rows), "}"]
