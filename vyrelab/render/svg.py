"""Drawing a diagram. Graphviz places blank shapes, and the text is set here.

Left to itself, Graphviz measures text in whatever fonts the machine has, so its pictures differ between machines, and
it draws arrows over the titles of clusters. An image cannot see the page's theme: the background is clear, lines are
of middle lightness, and text has a fill of its own.
"""

import json
import math

from markupsafe import Markup

from vyrelab.render import dot
from vyrelab.render.dot import INK, LARGE, LINE, PAPER, PILL_HEIGHT, SLATE, SMALL, Arrow, Box, Cluster, Diagram
from vyrelab.render.layout import laid_out
from vyrelab.render.palette import GREY

Point = tuple[float, float]
_MARGIN = 4


def to_svg(diagram: Diagram) -> str:
    layout = json.loads(laid_out(dot.to_graphviz(diagram, blank=True).source))
    placed = {each["name"]: each for each in layout.get("objects", ())}
    clusters = [(each, placed[f"cluster_{k}"]) for k, each in enumerate(diagram.clusters)]
    arrows = [(diagram.arrows[int(each["id"])], each) for each in layout.get("edges", ())]
    right, top = _points(layout["bb"])[1]
    shapes = [
        *(_frame(each, *_points(place["bb"])) for each, place in clusters),
        *(_arrow(each, place["pos"]) for each, place in arrows),
        *(_box(each, *_points(placed[each.id]["pos"])[0]) for each in diagram.every_box),
        *(_pill(each.title, each.colour, *_points(place["lp"])[0]) for each, place in clusters),
        *(_pill(each.label, each.colour, *_points(place["lp"])[0]) for each, place in arrows if each.label),
        *(_text(right / 2, LINE * (k + 1), SMALL, GREY, text) for k, text in enumerate(diagram.caption)),
    ]
    width = math.ceil(max([right, *(dot.text_width(text, SMALL) for text in diagram.caption)])) + 2 * _MARGIN
    height = math.ceil(LINE * (len(diagram.caption) + 0.5) - top) + 2 * _MARGIN
    view = f"{(right - width) / 2:.1f} {top - _MARGIN:g} {width} {height}"
    size = {"width": width, "height": height, "viewBox": view}
    font = {"font_family": "Menlo,Consolas,monospace", "text_anchor": "middle"}
    return str(_element("svg", Markup("\n").join(shapes), xmlns="http://www.w3.org/2000/svg", **size, **font))


def _points(text: str) -> list[Point]:
    """The points in one of Graphviz's attributes, with y turned to point down."""
    numbers = [float(number) for number in text.replace(",", " ").split()]
    return [(x, -y) for x, y in zip(numbers[::2], numbers[1::2], strict=True)]


def _element(name: str, content: object = "", /, **attributes: object) -> Markup:
    values = {key.replace("_", "-"): round(v, 2) if isinstance(v, float) else v for key, v in attributes.items()}
    pairs = Markup().join(Markup(' {}="{}"').format(*pair) for pair in values.items())
    return Markup("<{0}{1}>{2}</{0}>").format(name, pairs, content)


def _text(x: float, y: float, size: int, colour: str, content: object) -> Markup:
    return _element("text", content, x=x, y=y + size * 0.35, font_size=size, fill=colour)


def _rectangle(x: float, y: float, width: float, height: float, **look: object) -> Markup:
    return _element("rect", x=x - width / 2, y=y - height / 2, width=width, height=height, **look)


def _frame(cluster: Cluster, lower_left: Point, upper_right: Point) -> Markup:
    (left, bottom), (right, top) = lower_left, upper_right
    look = {"fill": cluster.colour, "fill_opacity": 0.13, "stroke": cluster.colour, "stroke_width": cluster.weight}
    return _element("rect", x=left, y=top, width=right - left, height=bottom - top, rx=8, **look)


def _pill(text: str, colour: str, x: float, y: float) -> Markup:
    return _rectangle(x, y, dot.pill_width(text), PILL_HEIGHT, rx=4, fill=colour) + _text(x, y, SMALL, "white", text)


def _box(box: Box, x: float, y: float) -> Markup:
    fill, ink, faint = (SLATE, "white", PAPER) if box.dark else (PAPER, INK, SLATE)
    shape = _rectangle(x, y, *box.size, rx=11 if box.dark else 4, fill=fill, stroke=box.outline)
    top = y - LINE * len(box.notes) / 2
    title = box.title + _element("tspan", f" {box.detail}", font_size=SMALL, fill=faint)
    notes = (_text(x, top + LINE * (k + 1), SMALL, faint, note) for k, note in enumerate(box.notes))
    return shape + _text(x, top, LARGE, ink, title) + Markup().join(notes)


def _arrow(arrow: Arrow, spline: str) -> Markup:
    """An arrow along a spline, which is the arrowhead's tip and then the points of a cubic Bézier curve."""
    (tip_x, tip_y), *points = _points(spline.removeprefix("e,"))
    start, *controls = (f"{x:g},{y:g}" for x, y in points)
    look = {"stroke": arrow.colour, "stroke_width": arrow.weight * 1.2}
    dashes = {"stroke_dasharray": "5 3"} if arrow.label else {}
    x, y = points[-1]
    dx, dy = (tip_y - y) * 0.4, (x - tip_x) * 0.4
    head = f"M{tip_x:g},{tip_y:g} L{x + dx:.1f},{y + dy:.1f} {x - dx:.1f},{y - dy:.1f} Z"
    curve = _element("path", d=f"M{start} C{' '.join(controls)}", fill="none", **look, **dashes)
    return curve + _element("path", d=head, fill=arrow.colour, **look)
