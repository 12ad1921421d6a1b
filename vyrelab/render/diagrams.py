"""What the pictures show: a plan's fusion graph, some nodes of a program graph, and the steps of a call."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from vyrelab.fusion.grouping import Decision
from vyrelab.fusion.groups import Group
from vyrelab.fusion.plan import Plan
from vyrelab.ir.dataflow import Loop, Node
from vyrelab.ir.graph import ProgramGraph
from vyrelab.jit.recording import Break, Recording, Stretch
from vyrelab.render.dot import Arrow, Box, Cluster, Diagram
from vyrelab.render.palette import AMBER, BLUE, GREY, PURPLE, RED
from vyrelab.runtime.profile import Profile
from vyrelab.wording import counted, dispatches, figure, listed, short_code, size, time_name, visible

Edge = tuple[str, str]  # the names of a producer and its consumer
MOST_BOXES, MOST_STEPS = 24, 12
_ARROWS_PER_BOX, _MOST_OPERATIONS, _NAME_WIDTH = 3, 4, 32


def fusion_graph(
    plan: Plan, profile: Profile | None, most: int = MOST_BOXES, group: int | None = None, edge: Edge | None = None
) -> Diagram:
    """Groups as clusters, and refused edges with their codes. One `group` or `edge` can be highlighted.

    Past `most` nodes the largest groups close up into one box each; past `most` groups only a run of them is drawn.
    """
    graph, groups = plan.graph, plan.groups
    focus = group if edge is None else groups.index(plan.group_of(edge[1]))
    shown, opened = _within(groups, most, focus)
    if edge and focus not in opened:  # the edge may lie inside a closed box
        group = focus
    ids, clusters, conflicts = dict[int, str](), [], _conflicts(plan.decisions, edge)
    for k in shown:
        positions, count = groups[k].positions, groups[k].dispatch_count
        ids |= {position: f"n{position}" if k in opened else f"g{k}" for position in positions}
        boxes = [_node(graph, position) for position in positions] if k in opened else [_closed(groups[k], f"g{k}")]
        for place, held in enumerate([(position,) for position in positions] if k in opened else [positions]):
            if names := [graph.nodes[position].name for position in held if graph.nodes[position].name in conflicts]:
                mark = f"in conflict with {listed(conflicts[names[0]], len(conflicts[names[0]]), 2)}"
                boxes[place] = replace(boxes[place], notes=[*boxes[place].notes, visible(mark, 48)], outline=AMBER)
        title = f"kernel {k}" if count == 1 else f"kernel {k}, {dispatches(count)}"
        if groups[k].plan:  # the loop's box tells its steps
            title = f"kernel {k}, a loop"
        if profile:
            title += f": {figure(profile.kernels[k].device_ms)} ms"
        clusters.append(Cluster(title, boxes, PURPLE, 3) if k == group else Cluster(title, boxes))

    between: dict[tuple[str, str], list[Decision]] = defaultdict(list)
    for (producer, consumer, _), decision in zip(graph.edges, plan.decisions, strict=True):
        if producer in ids and consumer in ids and ids[producer] != ids[consumer]:
            between[ids[producer], ids[consumer]].append(decision)
    arrows = [_arrow(tail, head, decisions, edge) for (tail, head), decisions in between.items()]
    caption = [f"{time_name(profile.device)} on {visible(profile.device.name, 60)}"] if profile else []
    if len(shown) < len(groups):
        caption.append(f"kernels {shown[0]:,} to {shown[-1]:,} of {len(groups):,}")
    return _with_values(Diagram([], arrows, clusters, caption), graph, ids, most)


def dataflow(graph: ProgramGraph, positions: Sequence[int], most: int = MOST_BOXES) -> Diagram:
    """These nodes, with the values that enter and leave them."""
    ids = {position: f"n{position}" for position in positions}
    arrows = dict.fromkeys(Arrow(ids[a], ids[b]) for a, b, _ in graph.edges if a in ids and b in ids)
    nodes = Diagram([_node(graph, position) for position in positions], list(arrows))
    return _with_values(nodes, graph, ids, most, crossing=True)


def with_loops(subject: Plan | ProgramGraph, most: int) -> Diagram:
    """The picture for a file, in which a step of each loop hangs from the loop's box."""
    steps: dict[int, Plan | ProgramGraph]
    if isinstance(subject, Plan):
        graph, whole = subject.graph, fusion_graph(subject, subject.last_profile, most)
        steps = {group.positions[0]: group.plan for group in subject.groups if group.plan}
    else:
        graph, whole = subject, dataflow(subject, range(len(subject.nodes)), most)
        steps = {position: node.loop.body for position, node in enumerate(graph.nodes) if node.loop}
    drawn = {box.id for box in whole.every_box}
    steps = {position: step for position, step in steps.items() if f"n{position}" in drawn}
    for position, step in steps.items():
        inner = with_loops(step, max(2, most // len(steps)))
        whole = _hung(whole, f"n{position}", inner, visible(graph.nodes[position].name, _NAME_WIDTH))
    return whole


def timeline(run: Recording, chosen: int | None = None) -> Diagram:
    """Plans and breaks in the order of their first turns. Past `MOST_STEPS`, neighbouring plans share a box."""
    frames, position, focus = list[Cluster](), 0, 0
    sharing = Stretch if len(run.steps) > MOST_STEPS else ()
    for _, alike in groupby(enumerate(run.steps), lambda each: -1 if isinstance(each[1], sharing) else each[0]):
        steps, name = [step for _, step in alike], f"s{len(frames)}"
        if isinstance(steps[0], Break):
            frames.append(_break(steps[0], name))
            continue
        frames.append(_stretches([step for step in steps if isinstance(step, Stretch)], position, name))
        if chosen in range(position, position + len(steps)):
            frames[-1], focus = replace(frames[-1], colour=PURPLE, weight=3), len(frames) - 1
        position += len(steps)
    shown = [frames[k] for k in _window(len(frames), MOST_STEPS, focus)]
    arrows = [Arrow(a.boxes[0].id, b.boxes[0].id) for a, b in pairwise(shown)]
    caption = ["in the order of their first turns"] if any(step.count > 1 for step in run.steps) else []
    if len(shown) < len(frames):
        caption.append(f"steps not drawn: {len(frames) - len(shown):,}")
    return Diagram([], arrows, shown, caption)


def loops_in(nodes: Iterable[Node]) -> Iterator[tuple[Node, Loop]]:
    """The loops among these nodes, each followed by those inside it."""
    for node in nodes:
        if node.loop:
            yield node, node.loop
            yield from loops_in(node.loop.body.nodes)


def may_end_early(nodes: Iterable[Node]) -> bool:
    """Whether counts of dispatches and of bytes are only upper bounds."""
    return any(loop.until for _, loop in loops_in(nodes))


def steps_of(loop: Loop) -> str:
    steps = counted(loop.steps, "step")
    return f"at most {steps}, until {visible(loop.until, _NAME_WIDTH)}" if loop.until else steps


def turns(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _break(step: Break, name: str) -> Cluster:
    place = visible(f"{step.source.file}:{step.source.line}", _NAME_WIDTH) if step.source else ""
    cost = f"{size(step.bytes)}, {figure(step.ms)} ms on the host"
    box = Box(name, visible(step.call, _NAME_WIDTH), place, [cost])
    return Cluster(f"{short_code(step.code)}, {turns(step.count)}", [box], AMBER)


def _stretches(steps: Sequence[Stretch], first: int, name: str) -> Cluster:
    nodes, runs = [node for step in steps for node in step.plan.graph.nodes], sum(step.count for step in steps)
    title = f"plans {first:,} to {first + len(steps) - 1:,}, {runs:,} runs"
    if len(steps) == 1:
        title = f"plan {first:,}, {turns(runs)}"
    kernels = counted(sum(len(step.plan.groups) for step in steps), "kernel")
    box = Box(name, counted(len(nodes), "node"), f"in {kernels}", _lines(nodes))
    return Cluster(title, [box])


def _lines(nodes: Iterable[Node]) -> list[str]:
    """Where the nodes were written, as a span of lines for each of the first files."""
    files: dict[str, set[int]] = defaultdict(set)
    for source in filter(None, (node.source for node in nodes)):
        files[source.file].add(source.line)
    spans = ((file, " to ".join(map(str, sorted({min(lines), max(lines)})))) for file, lines in files.items())
    return [visible(f"{file}:{span}", _NAME_WIDTH) for file, span in spans][:2]


def _hung(outer: Diagram, loop: str, inner: Diagram, title: str) -> Diagram:
    """`outer` with `inner` below its box `loop`, whose id goes in front of those of `inner`."""

    def boxes(found: Iterable[Box]) -> list[Box]:
        return [replace(box, id=loop + box.id) for box in found]

    arrows = [replace(arrow, tail=loop + arrow.tail, head=loop + arrow.head) for arrow in inner.arrows]
    arrows += [Arrow(loop, loop + box.id, "each step", BLUE) for box in inner.every_box[:1]]
    clusters = [replace(each, title=f"{title}: {each.title}", boxes=boxes(each.boxes)) for each in inner.clusters]
    caption = [*outer.caption, *(f"{title}: {text}" for text in inner.caption)]
    return Diagram([*outer.boxes, *boxes(inner.boxes)], [*outer.arrows, *arrows], [*outer.clusters, *clusters], caption)


def _window(count: int, most: int, focus: int) -> range:
    """At most `most` of `count` positions, around `focus`."""
    first = max(0, min(focus - most // 2, count - most))
    return range(count)[first : first + most]


def _within(groups: Sequence[Group], most: int, focus: int | None) -> tuple[range, set[int]]:
    """The groups to draw, and those of them whose nodes there is room for."""
    shown = _window(len(groups), most, focus or 0)
    room, opened = most - len(shown), set()
    for k in sorted(shown, key=lambda k: (k != focus, len(groups[k]))):
        if len(groups[k]) - 1 <= room:
            room -= len(groups[k]) - 1
            opened.add(k)
    return shown, opened


def _conflicts(decisions: Iterable[Decision], edge: Edge | None) -> dict[str, dict[str, None]]:
    """For each node in a conflict, those that it cannot share a kernel with: for one edge, or for all."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for each in decisions:
        if each.conflict and edge in (None, (each.producer, each.consumer)):
            first, second = each.conflict
            found[first][second] = found[second][first] = None
    return dict(found)


def _node(graph: ProgramGraph, position: int) -> Box:
    node = graph.nodes[position]
    made = [graph.flow.named[name].signature for name in node.outputs.values()]
    detail = visible(made[0], _NAME_WIDTH) if len(made) == 1 else ""
    return Box(f"n{position}", visible(node.name, _NAME_WIDTH), detail, [steps_of(node.loop)] if node.loop else ())


def _closed(group: Group, name: str) -> Box:
    common = Counter(node.name if node.kind == "kernel" else node.kind for node in group.nodes).most_common(
        _MOST_OPERATIONS
    )
    notes = [f"{count:,} {visible(op, _NAME_WIDTH)}" for op, count in common]
    if rest := len(group) - sum(count for _, count in common):
        notes.append(counted(rest, "other"))
    return Box(name, counted(len(group), "node"), notes=notes)


def _arrow(tail: str, head: str, decisions: Sequence[Decision], highlighted: Edge | None) -> Arrow:
    """One arrow for all the edges between two boxes, labelled with the codes of those that were refused."""
    codes = dict.fromkeys(short_code(each.code) for each in decisions if each.code)
    label = listed(codes, len(codes), 2)
    if any((each.producer, each.consumer) == highlighted for each in decisions):
        return Arrow(tail, head, label, PURPLE, 2.5)
    return Arrow(tail, head, label, RED if codes else GREY)


def _with_values(
    nodes: Diagram, graph: ProgramGraph, ids: Mapping[int, str], most: int, crossing: bool = False
) -> Diagram:
    """`nodes` with the graph's inputs and outputs and, with `crossing`, the values from and to nodes not drawn."""
    links: dict[str, dict[Arrow, None]] = {}
    for position, box in ids.items():
        for name in graph.nodes[position].inputs.values():
            if name not in graph.flow.producers or (crossing and graph.flow.producers[name] not in ids):
                links.setdefault(name, {})[Arrow(f"v{graph.flow.value_ids[name]}", box)] = None
        for name in graph.nodes[position].outputs.values():
            leaves = crossing and any(consumer not in ids for consumer in graph.flow.consumers[name])
            if leaves or graph.flow.named[name].lifetime != "invocation":
                links.setdefault(name, {})[Arrow(box, f"v{graph.flow.value_ids[name]}")] = None
    boxes, arrows, names = list(nodes.boxes), list(nodes.arrows), list(links)[: most // 2]
    for name in names:
        value = graph.flow.named[name]
        detail = value.lifetime if value.lifetime in ("output", "retained") else visible(value.signature, _NAME_WIDTH)
        boxes.append(Box(f"v{graph.flow.value_ids[name]}", visible(name, _NAME_WIDTH), detail, dark=True))
        arrows += links[name]
    drawn = arrows[: most * _ARROWS_PER_BOX]  # a dense graph takes minutes to lay out
    hidden = {"inputs and outputs": len(links) - len(names), "edges": len(arrows) - len(drawn)}
    caption = [f"{what} not drawn: {count:,}" for what, count in hidden.items() if count]
    return Diagram(boxes, drawn, nodes.clusters, [*nodes.caption, *caption])
