"""What the pictures show: the nodes and values of a program graph or of one kernel, and the steps of a call."""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from vyrelab.fusion.groups import Group
from vyrelab.ir.dataflow import GraphLoop, Node
from vyrelab.ir.graph import ProgramGraph
from vyrelab.jit.recording import Break, Recording, Stretch
from vyrelab.render.dot import Arrow, Box, Cluster, Diagram
from vyrelab.render.folding import Fold, outline, span, window
from vyrelab.render.palette import AMBER, PURPLE
from vyrelab.wording import counted, figure, short_code, size, visible

Boxed = tuple[Box, Sequence[int]]  # a box, and the positions of the nodes that it stands for
MOST_BOXES, MOST_STEPS, NAME_WIDTH = 24, 12, 32
_ARROWS_PER_BOX = 3


def dataflow(subject: ProgramGraph | Group, most: int = MOST_BOXES) -> Diagram:
    """The nodes that it computes, with the values that it reads and stores."""
    graph, positions = computed_by(subject)
    boxed = node_boxes(graph, positions, (), most, len(positions) > most)
    ids = {position: box.id for box, held in boxed for position in held}
    pairs = dict.fromkeys((ids[a], ids[b]) for a, b, _ in graph.edges if a in ids and b in ids and ids[a] != ids[b])
    again = {f"n{graph.flow.node_ids[node.name]}" for node in getattr(subject, "recomputed", ())}
    boxes = [replace(box, notes=["recomputed"]) if box.id in again else box for box, _ in boxed]
    stored = subject.outputs if isinstance(subject, Group) else None
    return with_values(Diagram(boxes, [Arrow(*pair) for pair in pairs]), graph, ids, most, stored)


def computed_by(subject: ProgramGraph | Group) -> tuple[ProgramGraph, Sequence[int]]:
    """The graph, and the positions in it of all that this computes: for a kernel, also what it computes again."""
    if isinstance(subject, ProgramGraph):
        return subject, range(len(subject.nodes))
    again = (subject.graph.flow.node_ids[node.name] for node in subject.recomputed)
    return subject.graph, sorted([*subject.positions, *again])


def node_boxes(
    graph: ProgramGraph, positions: Sequence[int], kept: Collection[int], most: int, fold: bool
) -> list[Boxed]:
    """A box for each of these nodes, or for each fold of them. The other arguments are those of `outline`."""
    places = [k for k, position in enumerate(positions) if position in kept]
    boxed: list[Boxed] = []
    for part in outline([look(graph.nodes[position]) for position in positions], places, most, fold):
        held = [positions[k] for k in span(part)]
        boxed.append((_fold(graph, positions, part) if isinstance(part, Fold) else _node(graph, held[0]), held))
    return boxed


def look(node: Node) -> Hashable:
    """What the turns of a loop, or the layers of a model, have in common: an operation, and a line but for numbers."""
    what = node.program.name if node.kind == "kernel" else node.kind
    return what, node.source and re.sub(r"\d+", "", node.source.text), node.loop and node.loop.steps


def with_values(
    nodes: Diagram, graph: ProgramGraph, ids: Mapping[int, str], most: int, stored: Collection[str] | None = None
) -> Diagram:
    """`nodes` with the values that come from elsewhere, and those `stored`: by default, the graph's outputs.

    `ids` gives each node's box. If there are too many values, constants go first, and outputs last.
    """
    flow = graph.flow
    stored = {value.name for value in graph.values if value.lifetime != "invocation"} if stored is None else stored
    links: dict[str, dict[Arrow, None]] = defaultdict(dict)
    for position, box in ids.items():
        for name in graph.nodes[position].inputs.values():
            if flow.producers.get(name) not in ids:
                links[name][Arrow(f"v{flow.value_ids[name]}", box)] = None
        for name in graph.nodes[position].outputs.values():
            if name in stored:
                links[name][Arrow(box, f"v{flow.value_ids[name]}")] = None
    varying = list(links)
    if len(links) > most // 2:
        varying = [name for name in links if flow.named[name].data is None]
    shown = set(sorted(varying, key=lambda name: flow.producers.get(name) not in ids)[: most // 2])
    boxes, arrows = list(nodes.boxes), list(nodes.arrows)
    for name in filter(shown.__contains__, links):
        value = flow.named[name]
        detail = value.lifetime if value.lifetime in ("output", "retained") else visible(value.signature, NAME_WIDTH)
        boxes.append(Box(f"v{flow.value_ids[name]}", visible(name, NAME_WIDTH), detail, dark=True))
        arrows += links[name]
    drawn = arrows[: max(most, len(nodes.every_box)) * _ARROWS_PER_BOX]  # a dense graph takes minutes to lay out
    hidden = {
        "constants": len(links) - len(varying),
        "inputs and outputs": len(varying) - len(shown),
        "edges": len(arrows) - len(drawn),
    }
    caption = [f"{what} not drawn: {count:,}" for what, count in hidden.items() if count]
    return Diagram(boxes, drawn, nodes.clusters, [*nodes.caption, *caption])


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
    shown = [frames[k] for k in window(len(frames), MOST_STEPS, focus)]
    arrows = [Arrow(a.boxes[0].id, b.boxes[0].id) for a, b in pairwise(shown)]
    caption = ["in the order of their first turns"] if any(step.count > 1 for step in run.steps) else []
    if len(shown) < len(frames):
        caption.append(f"steps not drawn: {len(frames) - len(shown):,}")
    return Diagram([], arrows, shown, caption)


def loops_in(nodes: Iterable[Node]) -> Iterator[tuple[Node, GraphLoop]]:
    """The loops among these nodes, each followed by those inside it."""
    for node in nodes:
        if node.loop:
            yield node, node.loop
            yield from loops_in(node.loop.body.nodes)


def may_end_early(nodes: Iterable[Node]) -> bool:
    """Whether counts of dispatches and of bytes are only upper bounds."""
    return any(loop.until for _, loop in loops_in(nodes))


def steps_of(loop: GraphLoop) -> str:
    steps = counted(loop.steps, "step")
    return f"at most {steps}, until {visible(loop.until, NAME_WIDTH)}" if loop.until else steps


def turns(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _break(step: Break, name: str) -> Cluster:
    place = visible(f"{step.source.file}:{step.source.line}", NAME_WIDTH) if step.source else ""
    cost = f"{size(step.bytes)}, {figure(step.ms)} ms on the host"
    box = Box(name, visible(step.call, NAME_WIDTH), place, [cost])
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
    return [visible(f"{file}:{span}", NAME_WIDTH) for file, span in spans][:2]


def _node(graph: ProgramGraph, position: int) -> Box:
    node = graph.nodes[position]
    made = [graph.flow.named[name].signature for name in node.outputs.values()]
    detail = visible(made[0], NAME_WIDTH) if len(made) == 1 else ""
    notes, tip = [steps_of(node.loop)] if node.loop else [], f"{node.name}, {node.source}" if node.source else node.name
    return Box(f"n{position}", visible(node.name, NAME_WIDTH), detail, notes, key=f"n{position}", tip=visible(tip))


def _fold(graph: ProgramGraph, positions: Sequence[int], fold: Fold) -> Box:
    def names(places: range) -> str:
        ends = dict.fromkeys(graph.nodes[positions[k]].name for k in (places[0], places[-1]))
        return visible("..".join(ends), NAME_WIDTH)

    title, note = counted(len(fold.items), "more node"), names(fold.items)
    if fold.like:
        title, note = counted(fold.turns, "more time"), f"like {names(fold.like)}"
    first = positions[fold.items[0]]
    return Box(f"f{first}", f"⋯ {title}", notes=[note], key=f"n{first}", tip=f"{names(fold.items)}, folded")
