"""Drawing a diagram. Graphviz places blank shapes, and the text is set here.

Left to itself, Graphviz measures text in whatever fonts the machine has, so its pictures differ between machines, and
it draws arrows over the titles of clusters. An image cannot see the page's theme: the background is clear, lines are
of middle lightness, and text has a fill of its own.
"""

import json
import math
from collections.abc import Iterable, Mapping

import numpy as np
from markupsafe import Markup

from vyrelab.render import dot
from vyrelab.render.dot import INK, LARGE, LINE, PAPER, PILL_HEIGHT, SLATE, SMALL, Arrow, Box, Cluster, Diagram
from vyrelab.render.layout import laid_out
from vyrelab.render.palette import AMBER, GREEN, GREY, PURPLE

Point = tuple[float, float]
Marks = Mapping[str, Iterable[str]]  # for some of "chosen", "noted" and "changed", the keys that have it
_MARGIN = 4
_HEAD = 7  # the length of an arrowhead
_HALOS = {"chosen": PURPLE, "noted": AMBER, "changed": GREEN}  # the first that applies is drawn


def to_svg(diagram: Diagram, marks: Marks | None = None) -> str:
    """The picture. Given `marks`, it is a canvas's: a part has its key as `data-key`, and its marks as classes."""
    marked = {mark: set(keys) for mark, keys in (marks or {}).items()}

    def part(each: Box | Cluster | Arrow, shape: Markup, outline: Markup) -> Markup:
        """`outline` is a wide stroke round or along the shape, which takes clicks and shows the mark."""
        if marks is None or not each.key:
            return shape
        own = [mark for mark, keys in marked.items() if each.key in keys]
        colour = next((colour for mark, colour in _HALOS.items() if mark in own), "transparent")
        halo = _element("g", outline, fill="none", stroke=colour, stroke_width=9, stroke_opacity=0.55, data_halo="")
        tip = _element("title", each.tip) if each.tip else Markup()
        return _element("g", tip + halo + shape, data_key=each.key, **{"class": " ".join(own)})

    def pill(each: Cluster | Arrow, text: str, place: Mapping[str, str]) -> Markup:
        centre = _points(place["lp"])[0]
        if diagram.across and isinstance(each, Arrow):  # beside its line, in a fan of them, it could be any line's
            centre = _on_curve(place["pos"], centre)
        return part(each, _pill(text, each.colour, *centre), Markup())

    layout = json.loads(laid_out(dot.to_graphviz(diagram, blank=True, roomy=marks is not None).source))
    placed = {each["name"]: each for each in layout.get("objects", ())}
    clusters = [(each, placed[f"cluster_{k}"]) for k, each in enumerate(diagram.clusters)]
    arrows = [(diagram.arrows[int(each["id"])], each) for each in layout.get("edges", ()) if "id" in each]
    boxes = [(each, _points(placed[each.id]["pos"])[0]) for each in diagram.every_box]
    frames = [(each, _corners(*_points(place["bb"]))) for each, place in clusters]
    right, top = _points(layout["bb"])[1]
    shapes = [
        *(part(each, _frame(each, corners), _element("rect", **corners)) for each, corners in frames),
        *(part(each, _arrow(each, place["pos"]), _element("path", d=_curve(place["pos"]))) for each, place in arrows),
        *(part(each, _box(each, *centre), _rectangle(*centre, *each.size, rx=4)) for each, centre in boxes),
        *(pill(each, each.title, place) for each, place in clusters),
        *(pill(each, each.label, place) for each, place in arrows if each.label),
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


def _corners(lower_left: Point, upper_right: Point) -> dict[str, float]:
    (left, bottom), (right, top) = lower_left, upper_right
    return {"x": left, "y": top, "width": right - left, "height": bottom - top, "rx": 8}


def _frame(cluster: Cluster, corners: Mapping[str, float]) -> Markup:
    fill = {"fill": cluster.colour, "fill_opacity": cluster.shade}
    return _element("rect", **corners, **fill, stroke=cluster.colour, stroke_width=cluster.weight)


def _pill(text: str, colour: str, x: float, y: float) -> Markup:
    return _rectangle(x, y, dot.pill_width(text), PILL_HEIGHT, rx=4, fill=colour) + _text(x, y, SMALL, "white", text)


def _box(box: Box, x: float, y: float) -> Markup:
    fill, ink, faint = (SLATE, "white", PAPER) if box.dark else (box.fill, INK, SLATE)
    shape = _rectangle(x, y, *box.size, rx=11 if box.dark else 4, fill=fill, stroke=box.outline)
    top = y - LINE * len(box.notes) / 2
    title = box.title + _element("tspan", f" {box.detail}", font_size=SMALL, fill=faint)
    notes = (_text(x, top + LINE * (k + 1), SMALL, faint, note) for k, note in enumerate(box.notes))
    return shape + _text(x, top, LARGE, ink, title) + Markup().join(notes)


def _curve(spline: str) -> str:
    start, *controls = (f"{x:g},{y:g}" for x, y in _points(spline.removeprefix("e,"))[1:])
    return f"M{start} C{' '.join(controls)}"


def _on_curve(spline: str, near: Point) -> Point:
    """The point of a spline that is most nearly above or below this one."""
    points, shares = np.array(_points(spline.removeprefix("e,"))[1:]), np.linspace(0, 1, 33)[:, None]
    weights = np.array([1, 3, 3, 1]) * shares ** np.arange(4) * (1 - shares) ** np.arange(3, -1, -1)
    along = np.concatenate([weights @ points[k : k + 4] for k in range(0, len(points) - 3, 3)])
    x, y = along[(np.abs(along - near) @ [4, 1]).argmin()].tolist()
    return x, y


def _arrow(arrow: Arrow, spline: str) -> Markup:
    """An arrow along a spline, which is the arrowhead's tip and then the points of a cubic Bézier curve."""
    tip, *points = _points(spline.removeprefix("e,"))
    look = {"stroke": arrow.colour, "stroke_width": arrow.weight * 1.2}
    dashes = {"stroke_dasharray": "5 3"} if arrow.dashed else {}
    curve, heads = _curve(spline), []
    if arrow.points in ("forward", "both"):
        heads.append(_head(tip, points[-1]))
    else:
        curve += f" L{tip[0]:g},{tip[1]:g}"
    if arrow.points in ("back", "both"):
        (x, y), onward = points[0], next((each for each in points if each != points[0]), tip)
        share = _HEAD / (math.dist((x, y), onward) or 1)
        heads.append(_head((x, y), (x + (onward[0] - x) * share, y + (onward[1] - y) * share)))
    drawn = _element("path", d=curve, fill="none", **look, **dashes)
    return drawn + Markup().join(_element("path", d=head, fill=arrow.colour, **look) for head in heads)


def _head(tip: Point, base: Point) -> str:
    (tip_x, tip_y), (x, y) = tip, base
    dx, dy = (tip_y - y) * 0.4, (x - tip_x) * 0.4
    return f"M{tip_x:g},{tip_y:g} L{x + dx:.1f},{y + dy:.1f} {x - dx:.1f},{y - dy:.1f} Z"
