"""Views of a plan, of one of its groups, and of its snapshot."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from vyrelab.errors import VyrelabError
from vyrelab.fusion.groups import Group
from vyrelab.fusion.plan import Plan
from vyrelab.fusion.snapshot import Snapshot
from vyrelab.ir.graph import ProgramGraph
from vyrelab.render import blocks, diagrams
from vyrelab.render.blocks import badge, bar, callout, card, heading, hints, join, line, mono, more, muted, notes, table
from vyrelab.render.fusion_graph import fusion_graph
from vyrelab.render.listings import listing
from vyrelab.render.palette import AMBER, BLUE, GREY
from vyrelab.render.svg import to_svg
from vyrelab.render.views.decisions import arrow, refusals
from vyrelab.render.views.programs import MOST_LOOPS, nodes_of
from vyrelab.render.views.runtime import kernel_times, longest, numbered_kernel
from vyrelab.runtime.profile import Profile
from vyrelab.wording import counted, dispatches, figure, listed, size, time_name, visible

_MOST_OF_A_KIND = 5


def plan(subject: Plan, profile: Profile | None = None, name: str = "plan") -> Markup:
    """`name` is what the user types to reach it."""
    calls = "explain(producer, consumer)", "groups[k]", "to_frame()", "groups_frame()"
    return card(
        "Plan",
        subject.graph.name,
        [badge(f"rules: {subject.rules}", BLUE), *provenance(subject)],
        _plan_body(subject, profile),
        _steps([(f"{name}.groups[{k}]", each) for k, each in enumerate(subject.groups)]),
        hints(*(f"{name}.{call}" for call in calls)),
    )


def provenance(subject: Plan) -> Iterator[Markup]:
    if subject.planner not in ("greedy", "partition"):
        yield badge(f"planner: {visible(subject.planner, 32)}", BLUE)
    if subject.optimal:
        yield badge("proved optimal", BLUE)
    elif bound := subject.lower_bound_ms:
        yield badge(f"{figure(subject.predicted_ms)} ms predicted, and no plan under {figure(bound)}")


def _plan_body(subject: Plan, profile: Profile | None = None) -> Markup:
    profile = profile or subject.last_profile
    bound = ", at most" if diagrams.may_end_early(subject.graph.nodes) else ""
    fused = [decision for decision in subject.decisions if decision.fused]
    headline = {
        "node" if len(subject.graph.nodes) == 1 else "nodes": f"{len(subject.graph.nodes):,}",
        "kernel" if len(subject.groups) == 1 else "kernels": f"{len(subject.groups):,}",
        ("dispatch" if subject.dispatch_count == 1 else "dispatches") + bound: f"{subject.dispatch_count:,}",
        "edges fused": f"{len(fused):,} of {len(subject.decisions):,}",
        "memory traffic" + bound: size(subject.bytes) if _sizes_known(subject.graph) else "unknown",
    }
    if profile:
        headline[time_name(profile.device)] = f"{figure(profile.total_ms)} ms"
    elif subject.groups and _sizes_known(subject.graph):
        headline["predicted" + bound] = f"{figure(subject.predicted_ms)} ms"
    passages = table("edge|how", ((arrow(each), each.reason) for each in fused), len(fused))
    details = (
        join(heading("Kernels"), kernel_times(profile, numbered=True)) if profile else _predictions(subject),
        _remarks(subject),
        refusals([decision for decision in subject.decisions if not decision.fused]),
        blocks.folded(counted(len(fused), "fused edge"), passages) if fused else None,
    )
    drawn = blocks.beside(_picture(subject, profile), *details) if subject.groups else None
    return join(blocks.figures(headline), drawn)


def _picture(subject: Plan, profile: Profile | None) -> Markup:
    diagram = fusion_graph(subject, profile)
    counts = f"{counted(len(subject.graph.nodes), 'node')} in {counted(len(subject.groups), 'kernel')}"
    image = blocks.image(lambda: to_svg(diagram), f"The fusion graph of {subject.graph.name}: {counts}")
    if len(subject.graph.nodes) <= diagrams.MOST_BOXES:
        return image
    hint = line(muted("To zoom, search and unfold: ", mono("vl.widgets.FusionExplorer(plan)")))
    return blocks.scrolling(image) + hint


def group(subject: Group, position: int | None = None, time: str = "", drawn: bool = True) -> Markup:
    """`time` is what it takes, in words. It is not `drawn` where its plan's picture is beside it."""
    counts = counted(len(subject), "node"), dispatches(subject.dispatch_count)
    why = subject.why_several_dispatches
    bound = "at most " if diagrams.may_end_early(subject.nodes) else ""
    estimate = f"{bound}{size(subject.bytes)} of memory traffic, {subject.work:,} instructions"
    return card(
        "Kernel" if position is None else f"Kernel {position}",
        subject.name,
        [badge(subject.kind, BLUE), *map(badge, counts)],
        notes(
            ("time", time),
            ("reads", mono(listed(subject.inputs, len(subject.inputs)) or "nothing")),
            ("stores", mono(listed(subject.outputs, len(subject.outputs)) or "nothing")),
            ("layout", subject.layout),
            ("estimated", estimate if _sizes_known(subject.graph) else None),
        ),
        callout(AMBER, f"It takes {dispatches(subject.dispatch_count)}, because {why}.") if why else None,
        nodes_of(subject, drawn),
        _steps([("group", subject)]) if drawn else None,
        _shader(subject),
        hints("group.plan" if subject.plan else "group.program", "group.wgsl") if drawn else None,
    )


def snapshot(subject: Snapshot) -> Markup:
    parts = []
    for name, rows in vars(subject).items():
        cells = (map(_json_cell, row.values()) for row in rows)
        parts += [heading(name, f"{len(rows):,}"), table("|".join(rows[0]), cells, len(rows), 10) if rows else None]
    return card("Snapshot", "in RunMat's form", [], *parts, hints("snapshot.to_dict()", "pd.DataFrame(snapshot.nodes)"))


def _steps(groups: Sequence[tuple[str, Group]]) -> Markup:
    """The plan of a step, for the loops among these groups and inside them. Each comes with how to reach it."""

    def found(path: str, each: Group) -> Iterator[tuple[str, Group, str]]:
        if loop := each.nodes[0].loop:
            yield f"{path}.plan", each, diagrams.steps_of(loop)
            for k, inner in enumerate(each.plan.groups):
                yield from found(f"{path}.plan.groups[{k}]", inner)

    loops = [loop for named in groups for loop in found(*named)]
    cards = (
        blocks.inset(card("A step of", each.name, [badge(steps, BLUE), muted(mono(path))], _plan_body(each.plan)))
        for path, each, steps in loops[:MOST_LOOPS]
    )
    return join(*cards, more(len(loops) - MOST_LOOPS, "loops"))


def _json_cell(value: object) -> object:
    text = "null" if value is None else str(value)
    return text if " " in text else blocks.tag("span", "white-space:nowrap", text)


def _sizes_known(graph: ProgramGraph) -> bool:
    return all(value.count is not None for value in graph.values)


def _predictions(subject: Plan) -> Markup:
    times = subject.groups_frame().predicted_ms.tolist()
    largest, known = max(times, default=0), _sizes_known(subject.graph)
    rows = (
        (
            join(numbered_kernel(k, subject.groups[k].name), " ", muted(subject.groups[k].kind)),
            subject.groups[k].dispatch_count,
            size(subject.groups[k].bytes) if known else "?",
            bar(times[k], largest, figure(times[k]), GREY) if known else "?",
        )
        for k in longest(times)
    )
    note = "predicted by the cost model; plan.profile(...) measures them"
    if len(times) > blocks.MOST_ROWS:
        note += f". These are the {blocks.MOST_ROWS} longest"
    return join(heading("Kernels", note), table("kernel|>dispatches|>traffic|predicted ms", rows, len(times)))


def _remarks(subject: Plan) -> Markup:
    split = [(k, each) for k, each in enumerate(subject.groups) if each.dispatch_count > 1]
    reasons = (
        callout(AMBER, f"Kernel {k} takes {dispatches(each.dispatch_count)}, because {each.why_several_dispatches}.")
        for k, each in split[:_MOST_OF_A_KIND]
    )
    again = [(k, [node.name for node in each.recomputed]) for k, each in enumerate(subject.groups) if each.recomputed]
    repeats = (
        callout(AMBER, f"Kernel {k} computes {listed(names, 6)} again, which is cheaper than a trip through memory.")
        for k, names in again[:_MOST_OF_A_KIND]
    )
    return join(*reasons, more(len(split) - _MOST_OF_A_KIND, "kernels of several dispatches"), *repeats)


def _shader(subject: Group) -> Markup:
    try:
        lines = subject.wgsl.splitlines()
    except VyrelabError as error:
        return callout(AMBER, line("It has no WGSL. ", error.cause.partition("\n")[0]), notes(("fix", error.fix)))
    return join(heading("WGSL", counted(len(lines), "line")), listing(lines, "wgsl"))
