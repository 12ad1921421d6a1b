"""The views that every widget has: hints, messages and its still."""

from collections.abc import Iterable

from markupsafe import Markup

from vyrelab.errors import VyrelabError
from vyrelab.fusion.codes import HOST_CALL
from vyrelab.render.blocks import badge, callout, join, line, muted, notes, verdict
from vyrelab.render.palette import AMBER, RED

_MOST_ROWS = 8
WORKING = Markup('<div class="vyrelab-working">{}</div>').format(line(muted("Working…")))


def hint(text: str) -> Markup:
    return framed(line(muted(text)))


def saved(name: str, title: str, still: str) -> Markup:
    """A panel's still, of the class `name`. Its style hides the error that JupyterLab shows for a widget that is gone.

    An untrusted notebook drops the style, but does not try to show the widget either.
    """
    dead = f".jp-OutputArea-child:has(+ * .{name}):not(:has(.vyrelab-panel:not(.jupyter-widgets-disconnected)))"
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


def framed(*parts: object) -> Markup:
    return Markup('<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.5">{}</div>').format(join(*parts))
