"""The views that only the widgets have, made of the same blocks as all others."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from markupsafe import Markup

from vyrelab.errors import VyrelabError
from vyrelab.fusion.codes import HOST_CALL
from vyrelab.render.blocks import badge, bar, callout, card, join, line, mono, more, muted, notes, table, tag, verdict
from vyrelab.render.palette import AMBER, BLUE, GREY, PURPLE, RED
from vyrelab.wording import counted, figure, size, time_name, visible

Row = Mapping[str, Any]
_MOST_ROWS, _MOST_LABELS = 8, 60
WORKING = Markup('<div class="vyrelab-working">{}</div>').format(line(muted("Working…")))


def hint(text: str) -> Markup:
    return framed(line(muted(text)))


def saved(name: str, title: str, still: str) -> Markup:
    """A panel's still, of the class `name`. Its style hides the error that JupyterLab shows for a widget that is gone.

    An untrusted notebook drops the style, but does not try to show the widget either.
    """
    dead = f".jp-OutputArea-child:has(+ * .{name}):not(:has(.vyrelab-panel))"
    note = hint(f"{title}, as it was last seen. Run the cell to use it.")
    template = Markup('<div class="vyrelab-still {}"><style>{}{{display:none}}</style>{}{}</div>')
    return template.format(name, Markup(dead), note, Markup(still))


def messages(error: BaseException | None, warnings: Iterable[str]) -> Markup:
    texts = (text.splitlines() for text in warnings if not text.startswith(HOST_CALL))  # the views list the breaks
    parts = [
        callout(AMBER, badge("warning", AMBER), " ", *lines[:1], *map(line, lines[1:_MOST_ROWS])) for lines in texts
    ]
    if error is not None:
        cause, fix = str(error), "The widget's .error has the traceback."
        if isinstance(error, VyrelabError):
            cause, fix = error.cause, error.fix
        lines = map(line, cause.splitlines()[:_MOST_ROWS])
        parts.append(callout(RED, verdict(False, type(error).__name__), *lines, notes(("fix", fix))))
    return framed(*parts) if parts else Markup()


def runs(made: Sequence[Row], pinned: Row | None, up_to_date: bool) -> Markup:
    prompt = Markup() if up_to_date else hint("Press Run to measure these settings.")
    if not made:
        return prompt
    shown = _recent(made, pinned or made[-1])
    slowest, has_breaks = max(run["measured_ms"] for run in shown), any("host_ms" in run for run in shown)
    rows = (
        (
            _marked(f"{run['size']:,}", run is made[-1]),
            *(run["workgroup_size"], run["rules"], run["dispatches"], size(run["bytes"])),
            _time(run, slowest, GREY if run is pinned else PURPLE if run is made[-1] else BLUE),
            figure(run["spread_ms"]),
            *([figure(run.get("host_ms", 0))] if has_breaks else []),
            *([_against(run, pinned)] if pinned else []),
        )
        for run in shown
    )
    header = ">size|>workgroup|rules|>dispatches|>traffic|ms|>spread"
    note = _measured_on(shown)
    if has_breaks:
        header += "|>host wall ms"
        note += " The host's wall time, in breaks, is no part of the other times or of their comparison."
    body = table(f"{header}|against the pin" if pinned else header, rows, len(shown))
    return prompt + card("Runs", f"{len(made):,}", [], body, line(muted(note)))


def frontier(level: int, facts: Any, labels: Any) -> Markup:
    """The nodes at one level. `facts` is its row of `per_level`."""
    arcs = counted(int(facts["edges"]), "stored arc")
    badges = [badge(counted(len(labels), "node"), PURPLE), badge(f"{arcs} onward")]
    if isinstance(facts["strategy"], str):
        badges.append(badge(f"expanded by {facts['strategy']}"))
    names = (tag("span", "margin-right:16px", mono(visible(label, 80))) for label in labels[:_MOST_LABELS])
    body = tag("div", "display:flex;flex-wrap:wrap", *names)
    return card("Frontier", f"level {level:,}", badges, body, more(len(labels) - _MOST_LABELS, "in .frontier"))


def framed(*parts: object) -> Markup:
    return Markup('<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.5">{}</div>').format(join(*parts))


def _recent(rows: Sequence[Row], kept: Row) -> list[Row]:
    return [row for k, row in enumerate(rows) if k >= len(rows) - _MOST_ROWS or row is kept]


def _marked(text: str, present: bool) -> object:
    return tag("b", "", "▸ ", text) if present else text


def _time(row: Row, slowest: float, colour: str) -> Markup:
    return bar(row["measured_ms"], slowest, figure(row["measured_ms"]), colour)


def _measured_on(rows: Iterable[Row]) -> str:
    return " ".join(f"Measured on {each}: {time_name(each)}." for each in dict.fromkeys(row["device"] for row in rows))


def _against(run: Row, pinned: Row) -> object:
    if run is pinned:
        return badge("pinned")
    less, greater = sorted((run["measured_ms"], pinned["measured_ms"]))
    if less <= 0:
        return muted("too short to compare")
    ratio = f"{figure(greater / less)} times as {'slow' if run['measured_ms'] > less else 'fast'}"
    return muted(ratio, ", within the spread") if greater - less <= run["spread_ms"] + pinned["spread_ms"] else ratio
