"""What the pictures show: a plan's fusion graph, and some nodes of a program graph."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from vyrelab.fusion.grouping import Decision
from vyrelab.fusion.groups import Group
from vyrelab.fusion.plan import Plan
from vyrelab.ir.graph import ProgramGraph
from vyrelab.render.dot import Arrow, Box, Cluster, Diagram
from vyrelab.render.palette import GREY, PURPLE, RED
from vyrelab.runtime.profile import Profile
from vyrelab.wording import counted, dispatches, figure, listed, short_code, time_name, visible

Edge = tuple[str, str]  # the names of a producer and its consumer
MOST_BOXES = 24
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
    ids, clusters = dict[int, str](), []
    for k in shown:
        positions, count = groups[k].positions, groups[k].dispatch_count
        ids |= {position: f"n{position}" if k in opened else f"g{k}" for position in positions}
        boxes = [_node(graph, position) for position in positions] if k in opened else [_closed(groups[k], f"g{k}")]
        title = f"kernel {k}" if count == 1 else f"kernel {k}, {dispatches(count)}"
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


def _within(groups: Sequence[Group], most: int, focus: int | None) -> tuple[range, set[int]]:
    """The groups to draw, and those of them whose nodes there is room for."""
    first = max(0, min((focus or 0) - most // 2, len(groups) - most))
    shown = range(len(groups))[first : first + most]
    room, opened = most - len(shown), set()
    for k in sorted(shown, key=lambda k: (k != focus, len(groups[k]))):
        if len(groups[k]) - 1 <= room:
            room -= len(groups[k]) - 1
            opened.add(k)
    return shown, opened


def _node(graph: ProgramGraph, position: int) -> Box:
    node = graph.nodes[position]
    made = [graph.flow.named[name].signature for name in node.outputs.values()]
    return Box(f"n{position}", visible(node.name, _NAME_WIDTH), visible(made[0], _NAME_WIDTH) if len(made) == 1 else "")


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
