"""The pictures, as DOT: a plan's fusion graph, some nodes of a program graph, and a path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from vyrelab.render import dot
from vyrelab.render.palette import BLUE, GREY, PURPLE, RED
from vyrelab.render.wording import counted, dispatches, figure, listed, measured_on, short_code

if TYPE_CHECKING:
    from vyrelab.fusion.groups import Group
    from vyrelab.fusion.plan import Plan
    from vyrelab.ir.graph import Node, ProgramGraph, Value
    from vyrelab.runtime.profile import Profile

MOST_BOXES = 24
_MOST_STEPS = 24


def fusion_graph(
    plan: Plan,
    profile: Profile | None,
    most: int = MOST_BOXES,
    group: int | None = None,
    edge: tuple[str, str] | None = None,
) -> str:
    """Groups as clusters, and refused edges dashed, with their codes. One `group` or `edge` can be highlighted.

    Past `most` nodes the largest groups close up into one box each; past `most` groups only a run of them is drawn.
    """
    graph, groups = plan.graph, plan.groups
    focus = group if edge is None else groups.index(plan.group_of(edge[1]))
    first = max(0, min((focus or 0) - most // 2, len(groups) - most))
    shown = range(len(groups))[first : first + most]
    room, boxes, statements = most - len(shown), dict[int, str](), []
    opened = set()
    for k in sorted(shown, key=lambda k: (k != focus, len(groups[k]))):
        if len(groups[k]) - 1 <= room:
            room -= len(groups[k]) - 1
            opened.add(k)
    for k in shown:
        boxes |= {position: f"n{position}" if k in opened else f"g{k}" for position in groups[k].positions}
        inside = [_node(graph, p) for p in groups[k].positions] if k in opened else [_closed(groups[k], f"g{k}")]
        time = f" · {figure(profile.kernels[k].device_ms)} ms" if profile else ""
        statements.append(_cluster(k, groups[k], time, inside, chosen=k == group))

    codes: dict[tuple[str, str], dict[str, None]] = {}
    chosen = None
    for flow, decision in zip(graph.edges, plan.decisions, strict=True):
        if flow.producer in boxes and flow.consumer in boxes and boxes[flow.producer] != boxes[flow.consumer]:
            ends = boxes[flow.producer], boxes[flow.consumer]
            codes.setdefault(ends, {}).update({short_code(decision.code): None} if decision.code else {})
            chosen = ends if (decision.producer, decision.consumer) == edge else chosen
    statements += [_arrow(ends, list(found), ends == chosen) for ends, found in codes.items()]

    caption = [measured_on(profile).rpartition(", by ")[0]] if profile else []
    caption += [f"kernels {shown[0]:,} to {shown[-1]:,} of {len(groups):,}"] if len(shown) < len(groups) else []
    below = {"label": dot.label(*(dot.text(each, GREY, 9, 90) for each in caption))} if caption else {}
    return dot.digraph([*statements, *_ends(graph, boxes, most)], **below)


def dataflow(graph: ProgramGraph, positions: Sequence[int]) -> str:
    """These nodes, with the values that enter and leave them."""
    boxes = {position: f"n{position}" for position in positions}
    arrows = dict.fromkeys(f"n{a} -> n{b}" for a, b, _ in graph.edges if a in boxes and b in boxes)
    nodes = (_node(graph, position) for position in positions)
    return dot.digraph([*nodes, *arrows, *_ends(graph, boxes, len(boxes) + MOST_BOXES, crossing=True)])


def path_diagram(labels: Sequence[Any], kinds: Sequence[Sequence[Any]]) -> str:
    """Left to right if that is short enough to read. A long path loses its middle."""
    steps = list(range(len(labels)))
    if len(steps) > _MOST_STEPS:
        del steps[_MOST_STEPS // 2 : -_MOST_STEPS // 2]
    statements = [dot.statement(f"n{k}", label=dot.label(dot.text(labels[k], width=60))) for k in steps]
    width = sum(len(str(labels[k])) + 8 for k in steps)
    for a, b in pairwise(steps):
        words = f"{b - a:,} steps" if b - a > 1 else listed(kinds[a], len(kinds[a]), 3)
        labelled = {"label": dot.pill(words, BLUE)} if words else {}
        statements.append(dot.statement(f"n{a} -> n{b}", style="dotted" if b - a > 1 else "solid", **labelled))
        width += len(words)
    return dot.digraph(statements, rankdir="LR" if width < 130 else "TB")


def type_of(value: Value) -> str:
    return str(value).removeprefix(f"{value.name}: ")


def operations(nodes: Sequence[Node], most: int = 4) -> list[str]:
    """The commonest first, as "add (3)"."""
    counts = Counter(node.op.name if node.op else node.name for node in nodes)
    return [name + f" ({count:,})" * (count > 1) for name, count in counts.most_common(most)] + ["…"] * (
        len(counts) > most
    )


def _node(graph: ProgramGraph, position: int) -> str:
    node = graph.nodes[position]
    made = [graph._values[name] for name in node.outputs.values()]
    detail = "  " + type_of(made[0]) if len(made) == 1 else ""
    return dot.statement(
        f"n{position}", label=dot.label(dot.text(node.name, width=32) + dot.text(detail, dot.FAINT, 9))
    )


def _closed(group: Group, name: str) -> str:
    lines = dot.text(counted(len(group), "node")), *(dot.text(each, dot.FAINT, 9) for each in operations(group.nodes))
    return dot.statement(name, label=dot.label(*lines), shape="box3d", style="filled", margin="0.16,0.08")


def _cluster(k: int, group: Group, time: str, inside: list[str], chosen: bool) -> str:
    colour = PURPLE if chosen else BLUE
    title = f"kernel {k}" + f" · {dispatches(group.dispatch_count)}" * (group.dispatch_count != 1) + time
    look = {"style": "rounded,filled", "color": colour, "fillcolor": colour + "22", "penwidth": 3 if chosen else 1}
    settings = dot.statement("graph", label=dot.pill(title, colour), labeljust="l", margin=7, **look)
    return dot.block(f"subgraph cluster_{k}", [settings, *inside])


def _arrow(ends: tuple[str, str], codes: list[str], chosen: bool) -> str:
    look: dict[str, object] = {}
    if codes:
        look |= {"label": dot.pill(listed(codes, len(codes), 2), RED), "style": "dashed", "color": RED}
    if chosen:
        look |= {"color": PURPLE, "penwidth": 3.5}
    return dot.statement(" -> ".join(ends), **look)


def _ends(graph: ProgramGraph, boxes: Mapping[int, str], most: int, crossing: bool = False) -> Iterator[str]:
    """The graph's inputs and outputs and, with `crossing`, the values from and to nodes that are not drawn."""
    links: dict[str, dict[tuple[str, str], None]] = {}
    for position, box in boxes.items():
        for name in graph.nodes[position].inputs.values():
            if name not in graph._producers or (crossing and graph._producers[name] not in boxes):
                links.setdefault(name, {})[f"v{graph._value_ids[name]}", box] = None
        for name in graph.nodes[position].outputs.values():
            leaves = crossing and any(consumer not in boxes for consumer in graph._consumers[name])
            if leaves or graph._values[name].lifetime != "invocation":
                links.setdefault(name, {})[box, f"v{graph._value_ids[name]}"] = None
    for name, arrows in list(links.items())[:most]:
        value = graph._values[name]
        detail = value.lifetime if value.lifetime in ("output", "retained") else type_of(value)
        words = dot.label(dot.text(name, "white", 10, 32) + dot.text(f"  {detail}", "white", 9))
        yield dot.statement(
            f"v{graph._value_ids[name]}", label=words, fillcolor=dot.FAINT, color=dot.FAINT, height=0.24
        )
        yield from map(" -> ".join, arrows)
    if len(links) > most:
        words = dot.label(dot.text(f"and {len(links) - most:,} more inputs and outputs", GREY, 9))
        yield dot.statement("rest", label=words, shape="plain", style="")
