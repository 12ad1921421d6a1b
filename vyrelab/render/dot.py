"""Writing Graphviz's language, and laying it out.

An image cannot see the page's theme, so the background is clear, lines are of middle lightness, and text sits on a
fill of its own. Names only ever appear in labels; statements use made-up ids.
"""

from __future__ import annotations

import html
import threading
from collections.abc import Iterable

from vyrelab.render.palette import GREY
from vyrelab.render.wording import visible

INK, PAPER, FAINT = "#1c2128", "#f6f8fa", "#57606a"
_LAYOUT_LOCK = threading.Lock()  # Graphviz keeps global state


def text(words: object, colour: str = INK, size: int = 11, width: int = 40) -> str:
    """Part of a label. Graphviz reads backslashes even here: \\N would become the node's id."""
    escaped = html.escape(visible(words, width)).replace("\\", "\\\\")
    return f'<font color="{colour}" point-size="{size}">{escaped or " "}</font>'


def label(*lines: str) -> str:
    return f"<{'<br/>'.join(lines)}>"


def pill(words: object, colour: str, width: int = 48) -> str:
    cell = f"<td>{text(words, 'white', 9, width)}</td>"
    look = f'border="0" cellspacing="0" cellpadding="2" style="rounded" bgcolor="{colour}"'
    return f"<<table {look}><tr>{cell}</tr></table>>"


def statement(subject: str, **attributes: object) -> str:
    """Labels come from `label` or `pill`. No other attribute may hold a user's text."""
    pairs = (f"{name}={value}" if name == "label" else f'{name}="{value}"' for name, value in attributes.items())
    return f"{subject} [{', '.join(pairs)}]" if attributes else subject


def block(head: str, statements: Iterable[str]) -> str:
    return f"{head} {{\n" + "".join(f"  {row}\n" for each in statements for row in each.split("\n")) + "}"


def digraph(statements: Iterable[str], **attributes: object) -> str:
    font = {"fontname": "Helvetica", "fontsize": 10}
    box = {"shape": "box", "style": "rounded,filled", "width": 0.4, "height": 0.28, "margin": "0.1,0.04"}
    defaults = [
        statement("graph", **{"bgcolor": "transparent", "ranksep": 0.2, "nodesep": 0.22, **font, **attributes}),
        statement("node", **font, **box, color=GREY, fillcolor=PAPER),
        statement("edge", **font, color=GREY, arrowsize=0.6),
    ]
    return block("digraph", [*defaults, *statements]) + "\n"


def to_svg(source: str) -> str:
    import pygraphviz

    with _LAYOUT_LOCK:
        drawn: str = pygraphviz.AGraph(string=source).draw(format="svg", prog="dot").decode()
    return drawn[drawn.index("<svg") :]  # what comes before names Graphviz's version
