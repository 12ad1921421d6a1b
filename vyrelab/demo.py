"""What `vyrelab demo` runs. Each half prints as it goes, checks its results, and adds its views to a report."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

import vyrelab as vl
from vyrelab.errors import InputError
from vyrelab.render.blocks import mono, notes, tag
from vyrelab.render.views import html
from vyrelab.render.views.runtime import measured_on
from vyrelab.runtime.devices import DeviceLike
from vyrelab.runtime.profile import Profile
from vyrelab.traversal.results import BfsResult
from vyrelab.wording import counted, dispatches, figure, size, visible

_SOFTMAX_SHAPES = {"gpu": (4096, 4096), "software": (1024, 1024), "reference": (256, 1024)}
_SAMPLES = 5


@dataclass
class Report:
    views: list[Markup] = field(default_factory=list)
    all_right: bool = True

    def introduce(self, command: str, file: str | None, device: object) -> None:
        """What a reader needs to make the same report again."""
        graph = file or "the sample of Python's standard library"
        facts = (
            ("command", mono(Markup.escape(visible(command, 4000)))),
            ("graph", graph),
            ("version", f"vyrelab {vl.__version__}"),
        )
        self.views.append(notes(*facts, ("device", device)))

    def begin(self, title: str) -> None:
        print(f"\n== {title}")
        self.views.append(tag("h2", "font-size:18px", title))

    def show(self, subject: Any, **options: Any) -> None:
        self.views.append(html(subject, **options))

    def checked(self, right: bool) -> None:
        self.all_right &= right
        print("  The result agrees with the reference." if right else "  The result DIFFERS from the reference.")


class Question(NamedTuple):
    question: str
    result: BfsResult
    expected: BfsResult


def fusion(report: Report, which: DeviceLike) -> None:
    device = vl.device(which)
    (x,) = vl.workloads.inputs(vl.workloads.softmax, _SOFTMAX_SHAPES[device.kind])
    graph = vl.trace(vl.workloads.softmax, x)
    report.begin(f"Fusion: softmax of {x.shape[0]:,} rows of {x.shape[1]:,}")
    for rules in "vyre", "extended":
        plan = vl.plan_fusion(graph, rules)
        print(f"\nrules={rules}: {dispatches(plan.dispatch_count)}, {size(plan.bytes)} of memory traffic")
        for each in plan.decisions:
            print(f"  {f'{each.producer} -> {each.consumer}':22} {each.code or 'fused':32} {each.reason}")
        _print_times(plan.profile(x, device=which, samples=_SAMPLES))
        verification = plan.verify(x, device=which)
        report.checked(verification.ok)
        report.show(plan)
        report.show(verification)
    report.show(plan.groups[0])


def searches(
    graph: vl.CsrGraph | None, start: str | None, allow: list[str] | None, device: DeviceLike
) -> list[Question]:
    """The searches to show: by default, two of the standard library. `start` and `allow` are as typed."""

    def asked(question: str, graph: vl.CsrGraph, source: Any, allow: Any = None, direction: str = "out") -> Question:
        result, expected = (vl.bfs(graph, source, allow, direction=direction, device=d) for d in (device, "reference"))
        return Question(question, result, expected)

    if graph is None and start is None and allow is None:
        graph, question = vl.samples.stdlib_graph(), "What in Python's standard library reaches os.system"
        return [
            asked(f"{question}?", graph, "os.system", direction="in"),
            asked(f"{question} by calls alone?", graph, "os.system", direction="in", allow="calls"),
        ]
    graph = vl.samples.stdlib_graph() if graph is None else graph
    if not graph.node_count:
        raise InputError("The graph has no nodes to search from.", "Name a file that holds edges.")
    source = graph.labels[int(np.diff(graph.offsets).argmax())] if start is None else _label(start, graph.labels)
    kinds = None if allow is None else [_label(kind, graph.kinds) for kind in allow]
    return [asked(f"What does {visible(source)} reach?", graph, source, allow=kinds)]


def reachability(report: Report, asked: list[Question]) -> None:
    graph = asked[0].result.graph
    report.begin(f"Reachability: {counted(graph.node_count, 'node')}, {counted(graph.edge_count, 'arc')}")
    report.show(graph)
    for question, result, expected in asked:
        print(f"\n{question}\n  {counted(result.reached_count, 'node')} reached, to a depth of {result.depth:,}")
        path = result.path_to(graph.labels[int(result.levels.argmax())])
        arrow = " <- " if result.direction == "in" else " -> "
        steps = path if len(path) <= 5 else [*path[:2], "...", *path[-2:]]
        print(f"  The farthest: {arrow.join(map(visible, steps))}")
        profile = result.profile(_SAMPLES)
        _print_times(profile)
        if result.device != expected.device:
            report.checked(np.array_equal(result.levels, expected.levels))
        report.views.append(tag("h3", "font-size:15px", question))
        report.show(result)
        report.show(path)
        report.show(profile)


def _label(typed: str, labels: Any) -> Any:
    """The label that was typed: an integer if the labels are, as a file's are when they all look like it."""
    numbered = len(labels) and isinstance(labels[0], int | np.integer)
    return int(typed) if numbered and typed.removeprefix("-").isdecimal() else typed


def _print_times(profile: Profile) -> None:
    print(f"  {measured_on(profile)}:")
    for kernel in profile.kernels:
        print(f"    {kernel.kernel:20} {figure(kernel.device_ms):>9} ms  {counted(kernel.calls, 'call')}")
    if len(profile.kernels) > 1:
        print(f"    {'total':20} {figure(profile.total_ms):>9} ms")
