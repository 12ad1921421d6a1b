"""Plans and profiles as files for other tools: DOT, SVG, an HTML report and a Chrome trace."""

import json
import sys
from typing import Any

from graphviz import Digraph

from vyrelab.errors import InputError
from vyrelab.fusion.plan import Plan
from vyrelab.ir.graph import ProgramGraph
from vyrelab.render import blocks, dot
from vyrelab.render.fusion_graph import with_loops
from vyrelab.render.layout import laid_out
from vyrelab.render.svg import to_svg
from vyrelab.render.views import plans
from vyrelab.render.views.runtime import measured_on
from vyrelab.runtime.profile import Profile

MOST_DRAWN = 64  # nodes; layout takes more than linear time
MOST_REPORTED = 24  # groups, each with its WGSL


class ShownDigraph(Digraph):
    """A Digraph that a notebook can show with no system `dot`."""

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None, **options: Any) -> dict[str, Any]:
        if self.engine != "dot":  # only a system Graphviz has the others
            return super()._repr_mimebundle_(include, exclude, **options)
        picture = blocks.image(lambda: laid_out(self.source, "svg").decode(), "A graph, drawn by Graphviz")
        return {"text/plain": self.source, "text/html": str(picture)}


def graphviz(subject: Plan | ProgramGraph) -> Digraph:
    """A picture with every node, however many."""
    made = dot.to_graphviz(with_loops(subject, sys.maxsize))
    return ShownDigraph(graph_attr=made.graph_attr, node_attr=made.node_attr, edge_attr=made.edge_attr, body=made.body)


def svg(plan: Plan) -> str:
    return to_svg(with_loops(plan, MOST_DRAWN))


def report(plan: Plan, profile: Profile | None) -> str:
    names = [group.name for group in plan.groups]
    if profile is not None and [kernel.kernel for kernel in getattr(profile, "kernels", ())] != names:
        raise InputError(f"{profile!r} does not time this plan's kernels.", "Pass what this plan's profile() returned.")
    groups = (plans.group(each, k) for k, each in enumerate(plan.groups[:MOST_REPORTED]))
    rest = blocks.more(len(names) - MOST_REPORTED, "kernels")
    return blocks.page(f"Fusion plan of {plan.graph.name}", plans.plan(plan, profile=profile), *groups, rest)


def chrome_trace(profile: Profile) -> str:
    """A complete event for each kernel, in microseconds, on a track named after the device and its clock."""
    track = {"pid": 1, "tid": 1}
    events: list[dict[str, Any]] = [
        {"name": "process_name", "ph": "M", **track, "args": {"name": profile.title}},
        {"name": "thread_name", "ph": "M", **track, "args": {"name": measured_on(profile)}},
    ]
    start = 0.0
    for kernel in profile.kernels:
        details = {name: getattr(kernel, name) for name in ("ops", "calls", "spread_ms", "bytes", "source")}
        span = {"ts": start, "dur": kernel.device_ms * 1e3}
        events.append({"name": kernel.kernel, "cat": profile.device.kind, "ph": "X", **track, **span, "args": details})
        start += span["dur"]
    return json.dumps({"traceEvents": events, "otherData": {"format": "vyrelab.trace", "version": 1}}, default=int)
