"""Computing a cheap value again in each group that needs it, where that beats a trip through memory."""

from collections.abc import Callable, Collection, Mapping, Sequence

from vyrelab.fusion.array_group import ArrayGroup
from vyrelab.fusion.cost import CostModel
from vyrelab.fusion.groups import Group
from vyrelab.ir.dataflow import Edge
from vyrelab.ir.graph import ProgramGraph

LARGEST_CONE = 16
LEAST_CHAINED_GAIN = 0.02  # copies of copies make the steps of a Python loop unlike, and each is then compiled


def can_recompute(graph: ProgramGraph, position: int) -> bool:
    """Whether a node is elementwise, and reads no array that is updated in place, which would have to be copied."""
    node, flow = graph.nodes[position], graph.flow
    last_readers = ((name, graph.nodes[flow.consumers[name][-1]]) for name in node.inputs.values())
    return node.op is not None and node.op.kind == "map" and all(last.updated != name for name, last in last_readers)


def with_copies(
    graph: ProgramGraph, groups: Mapping[int, Group], copies: Mapping[int, Collection[int]]
) -> dict[int, Group]:
    """The groups, each also computing those of its `copies` that it needs, and storing only what is still read."""
    flow, computed = graph.flow, {part: set(group._members) for part, group in groups.items()}
    for part, positions in copies.items():
        for position in sorted(positions, reverse=True):
            if any(computed[part].intersection(flow.consumers[v]) for v in graph.nodes[position].outputs.values()):
                computed[part].add(position)
    copied = {position for part, group in groups.items() for position in computed[part] - group._members}
    needs = {part: {name for k in nodes for name in graph.nodes[k].inputs.values()} for part, nodes in computed.items()}
    read = {name for part, names in needs.items() for name in names if flow.producers.get(name) not in computed[part]}
    changed = {}
    for part, group in groups.items():
        plain = Group(graph, group._members, group._threads)
        made = (name for node in group.nodes for name in node.outputs.values())
        stored = tuple(
            name
            for name in made
            if name in read
            or flow.named[name].lifetime != "invocation"
            or (flow.consumers[name] and name not in needs[part])  # else its kernel might do nothing
        )
        duplicated = frozenset(copied & computed[part])
        is_same = (stored, duplicated) == (group.outputs, group._duplicated)
        changed[part] = group if is_same else plain._storing(stored, duplicated)
    return changed


def recompute(
    graph: ProgramGraph,
    groups: dict[int, Group],
    owner: Sequence[int],
    cost: CostModel,
    allows: Callable[[Edge, Group, Group], bool],
) -> None:
    """Replace entries of `groups`. `allows` judges an edge, given its consumer's group before and after."""
    flow = graph.flow
    crossing: dict[int, dict[int, Edge]] = {}  # for each producer, an edge into each group that reads it
    for edge in graph.edges:
        if owner[edge.producer] != owner[edge.consumer]:
            crossing.setdefault(edge.producer, {})[owner[edge.consumer]] = edge
    for producer in sorted(crossing, reverse=True):
        home, edge = owner[producer], next(iter(crossing[producer].values()))
        value = graph.values[edge.value]
        readers = {k: each for k, each in crossing[producer].items() if value.name in groups[k].inputs}
        is_used_at_home = any(owner[consumer] == home for consumer in flow.consumers[value.name])
        if not (
            readers
            and value.lifetime == "invocation"
            and is_used_at_home
            and can_recompute(graph, producer)
            and all(isinstance(groups[k]._inner, ArrayGroup) for k in (home, *readers))
        ):
            continue
        chained = [groups[k] for k, each in readers.items() if owner[each.consumer] != k]
        if any(len(group._duplicated) >= LARGEST_CONE for group in chained):
            continue
        best, saving = None, LEAST_CHAINED_GAIN * sum(map(cost, chained))
        for cone in dict.fromkeys([frozenset({producer}), _cone(graph, producer, groups[home])]):
            feeds = {name for position in cone for name in graph.nodes[position].inputs.values()}
            if not all(can_recompute(graph, position) for position in cone):
                continue
            inner = groups[home]._members - cone
            newly_stored = (
                name for name in feeds if graph.flow.producers.get(name) in inner and name not in groups[home].outputs
            )
            if sum(graph.flow.named[name].nbytes for name in newly_stored) >= value.nbytes:
                continue
            changed = {k: groups[k]._recomputing(cone) for k in readers}
            needed = {
                name
                for group in changed.values()
                for name in group.inputs
                if graph.flow.producers.get(name) in groups[home]._members
            }
            changed[home] = groups[home]._storing(needed.union(groups[home].outputs) - {value.name}, cone)
            if all(isinstance(group._inner, ArrayGroup) for group in changed.values()):
                gain = sum(cost(groups[k]) - cost(group) for k, group in changed.items())
                if gain > saving and all(allows(readers.get(k, edge), groups[k], changed[k]) for k in changed):
                    best, saving = changed, gain
        if best:
            groups.update(best)
            for k in readers:  # the copies read values too, by edges that the graph does not show
                for node in best[k].recomputed:
                    for name in node.inputs.values():
                        if (source := flow.producers.get(name)) in crossing and owner[source] != k:
                            crossing[source][k] = Edge(source, flow.node_ids[node.name], flow.value_ids[name])


def _cone(graph: ProgramGraph, root: int, group: Group) -> frozenset[int]:
    """`root`, and the elementwise nodes of its group that lead to it and are no smaller."""
    cone, least = [root], graph.nodes[root].op
    for position in cone:
        for name in graph.nodes[position].inputs.values():
            source = graph.flow.producers.get(name)
            if source in group._members and source not in cone and len(cone) < LARGEST_CONE:
                op = graph.nodes[source].op
                if op and least and op.kind == "map" and op.size >= least.size:
                    cone.append(source)
    return frozenset(cone)
