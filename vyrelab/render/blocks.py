"""The building blocks of every view. Whatever is not already Markup is escaped as it goes in.

Styles are inline and text inherits its colour, so a view needs no theme, and looks the same in an untrusted notebook,
which drops style sheets and CSS variables.
"""

import base64
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

from markupsafe import Markup, escape

from vyrelab.errors import LimitError, MissingPackageError
from vyrelab.render.palette import AMBER, BLUE, GREEN, GREY, RED, tint
from vyrelab.wording import visible

MOST_ROWS = 20
MONOSPACE = "font-family:Menlo,Consolas,monospace;font-size:12px"
_RULE = f"1px solid {tint(GREY, 0.35)}"
_TABLE = "color:inherit;border-collapse:collapse;table-layout:auto;margin:2px 0;font-size:12px"


def join(*parts: object, between: str = "") -> Markup:
    """The parts as one piece of HTML. None and "" are left out, so a part can be conditional."""
    shown = (part for part in parts if not (part is None or (isinstance(part, str) and not part)))
    return escape(between).join(part if isinstance(part, Markup) else visible(part) for part in shown)


def tag(name: str, style: str, *parts: object) -> Markup:
    return Markup(f'<{name} style="{style}">{join(*parts)}</{name}>' if style else f"<{name}>{join(*parts)}</{name}>")


def card(kind: str, title: object, badges: Iterable[object], *body: object) -> Markup:
    """The frame of a view. Its classes keep MathJax from reading a name with dollar signs as a formula."""
    head = join(muted(kind), title and tag("b", "font-size:14px", title), *badges, between=" ")
    content = join(tag("div", f"padding-bottom:5px;margin-bottom:6px;border-bottom:{_RULE}", head), *body)
    style = "font-size:13px;line-height:1.5;max-width:1100px;margin:4px 0;text-align:left;overflow-wrap:break-word"
    return Markup('<div class="vyrelab tex2jax_ignore mathjax_ignore" style="{}">{}</div>').format(style, content)


def muted(*parts: object) -> Markup:
    return tag("span", "opacity:0.7", *parts)


def mono(*parts: object) -> Markup:
    return tag("span", MONOSPACE, *parts)


def badge(text: object, colour: str = GREY) -> Markup:
    box = f"border:1px solid {tint(colour, 0.6)};background-color:{tint(colour)};border-radius:4px;padding:0 6px"
    return tag("span", f"{box};display:inline-block;font-size:12px;line-height:1.5", text)


def verdict(good: bool, text: str) -> Markup:
    return badge(f"✓ {text}", GREEN) if good else badge(f"✗ {text}", RED)


def line(*parts: object) -> Markup:
    return tag("div", "margin:4px 0", *parts)


def heading(text: str, *notes: object) -> Markup:
    return tag("div", "margin:10px 0 2px", tag("b", "", text), " ", muted(*notes))


def callout(colour: str, *parts: object) -> Markup:
    return tag("div", f"border-left:3px solid {colour};padding:1px 0 1px 10px;margin:8px 0", *parts)


def inset(*parts: object) -> Markup:
    """A view inside another."""
    return tag("div", f"border:{_RULE};border-radius:4px;padding:4px 12px;margin:6px 0", *parts)


def scrolling(*parts: object, height: int = 560) -> Markup:
    return tag("div", f"max-height:{height}px;overflow:auto", *parts)


def folded(summary: str, *parts: object) -> Markup:
    return tag("details", "margin:6px 0", tag("summary", "cursor:pointer", summary), *parts)


def hints(*calls: str) -> Markup:
    """A view's last line: what to type next."""
    return tag("div", "margin-top:8px;opacity:0.7", "More: ", join(*map(mono, filter(None, calls)), between="  ·  "))


def figures(named: Mapping[str, object]) -> Markup:
    """The headline numbers, in a row."""
    items = []
    for name, value in named.items():
        number, label = tag("div", "font-size:16px", value), tag("div", "font-size:12px", muted(name))
        items.append(tag("div", "margin:0 24px 4px 0", number, label))
    return tag("div", "display:flex;flex-wrap:wrap", *items)


def notes(*pairs: tuple[object, object]) -> Markup:
    """Labelled lines, like those that end a compiler's diagnostic. Empty ones are left out."""
    label = "display:table-cell;padding:1px 12px 1px 0;opacity:0.7;white-space:nowrap"
    rows = (
        tag("div", "display:table-row", tag("div", label, name), tag("div", "display:table-cell", text))
        for name, text in pairs
        if join(text)
    )
    return tag("div", "display:table;margin:4px 0", *rows)


def beside(picture: Markup, *parts: object) -> Markup:
    """A picture with the parts to its right or, where there is no room, below it."""
    left = tag("div", "margin:0 24px 4px 0;max-width:100%", picture)
    right = tag("div", "flex-grow:1;flex-basis:560px;min-width:0", *parts)
    return tag("div", "display:flex;flex-wrap:wrap;align-items:flex-start", left, right)


def table(header: str, rows: Iterable[Iterable[object]], total: int, most: int = MOST_ROWS) -> Markup:
    """A table of the first `most` of `total` rows. `header` is "name|>number"; ">" sets a column to the right."""
    names = header.split("|")
    styles = [
        "padding:2px 8px;max-width:none;text-align:" + ("right;white-space:nowrap" if name[:1] == ">" else "left")
        for name in names
    ]

    def row(kind: str, cells: Iterable[object], rule: str) -> Markup:
        filled = (tag(kind, style, cell) for style, cell in zip(styles, cells, strict=True))
        return tag("tr", f"background-color:transparent;border-bottom:{rule}", *filled)

    head = tag("thead", "border-bottom:0", row("th", (name.lstrip(">") for name in names), _RULE))
    body = tag("tbody", "", *(row("td", cells, f"1px solid {tint(GREY)}") for cells in islice(rows, most)))
    whole = tag("table", _TABLE, head, body)
    return join(tag("div", "overflow-x:auto", whole), more(total - most, "rows")) if total else Markup()


def more(count: int, what: str) -> Markup:
    return line(muted(f"… and {count:,} more {what}")) if count > 0 else Markup()


def bar(value: float, largest: float, text: object, colour: str = BLUE, width: int = 56) -> Markup:
    length = max(1, round(width * value / largest)) if value > 0 and largest > 0 else 0
    filled = tag("span", f"display:inline-block;height:9px;width:{length}px;background-color:{colour}")
    return tag("span", "white-space:nowrap", filled, " ", text)


def image(draw: Callable[[], str], description: str) -> Markup:
    """The SVG that `draw` gives, as an image, which an untrusted notebook keeps where it would strip inline SVG."""
    try:
        source = "data:image/svg+xml;base64," + base64.b64encode(draw().encode()).decode()
    except (LimitError, MissingPackageError) as error:  # the rest of the view is still worth showing
        return callout(AMBER, line(error.cause), notes(("fix", error.fix)))
    style = "max-width:100%;margin:4px 0 0;background-color:transparent"
    return Markup('<img alt="{}" style="{}" src="{}">').format(visible(description), style, source)


def page(title: str, *parts: Markup) -> str:
    """A document that stands alone, and follows the reader's light or dark setting."""
    template = Markup(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="color-scheme" content="light dark">'
        '<meta name="viewport" content="width=device-width,initial-scale=1"><title>{0}</title></head>\n'
        '<body style="font-family:system-ui,sans-serif;max-width:1100px;margin:24px auto;padding:0 16px">'
        '<h1 style="font-size:22px">{0}</h1>\n{1}\n</body></html>\n'
    )
    return str(template.format(visible(title), Markup("\n").join(tag("section", "margin:28px 0", p) for p in parts)))
