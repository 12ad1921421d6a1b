"""The views that only the search explorer has."""

from typing import Any

from markupsafe import Markup

from vyrelab.render.blocks import badge, card, join, line, mono, more, muted, tag
from vyrelab.render.palette import PURPLE
from vyrelab.render.views.traversal import search_status
from vyrelab.traversal.results import BfsResult
from vyrelab.widgets.views import framed
from vyrelab.wording import counted, visible

_MOST_LABELS = 60


def headline(result: BfsResult | None, has_levels: bool) -> Markup:
    if result is None:
        return framed(line(muted("Choose a source to search from.")))
    reached = join(tag("b", "", f"{result.reached_count:,}"), f" of {counted(result.graph.node_count, 'node')} reached")
    return framed(line(reached, f", to level {result.depth:,} " if has_levels else " ", search_status(result)))


def frontier(level: int, facts: Any, labels: Any) -> Markup:
    """The nodes at one level. `facts` is its row of `per_level`."""
    arcs = counted(int(facts["edges"]), "stored arc")
    badges = [badge(counted(len(labels), "node"), PURPLE), badge(f"{arcs} onward")]
    if isinstance(facts["strategy"], str):
        badges.append(badge(f"expanded by {facts['strategy']}"))
    names = (tag("span", "margin-right:16px;min-width:0", mono(visible(label, 80))) for label in labels[:_MOST_LABELS])
    body = tag("div", "display:flex;flex-wrap:wrap", *names)
    return card("Frontier", f"level {level:,}", badges, body, more(len(labels) - _MOST_LABELS, "in .frontier"))
