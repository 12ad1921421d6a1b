"""Computing a cheap value again in each group that needs it, where that beats a trip through memory."""

from collections.abc import Callable, Sequence

from vyrelab.fusion.array_group import ArrayGroup
from vyrelab.fusion.cost import CostModel
from vyrelab.fusion.groups import Group
from vyrelab.ir.dataflow import Edge
from vyrelab.ir.graph import ProgramGraph

LARGEST_CONE = 16


def recompute(
    graph: ProgramGraph,
    groups: dict[int, Group],
    owner: Sequence[int],
    cost: CostModel,
    allows: Callable[[Edge, Group, Group], bool],
) -> list[Edge]:
    """Replace entries of `groups`, and return the edges that no longer go through memory.

    `allows` judges an edge, given its consumer's group before and after.
    """
    crossing: dict[int, list[Edge]] = {}
    for edge in graph.edges:
        if owner[edge.producer] != owner[edge.consumer]:
            crossing.setdefault(edge.producer, []).append(edge)
    dissolved: list[Edge] = []
    relied_on: set[str] = set()  # read by a recomputation, which the graph's edges do not show
    updated = {node.updated for node in graph.nodes}  # reading one of these later would have it copied
    for producer, edges in reversed(crossing.items()):
        home, value, op = owner[producer], graph.values[edges[0].value], graph.nodes[producer].op
        readers = {owner[edge.consumer]: edge for edge in edges}
        is_shared_temporary = value.lifetime == "invocation" and len(graph.flow.consumers[value.name]) > len(edges)
        if not (
            is_shared_temporary
            and op
            and op.kind == "map"
            and all(isinstance(groups[k]._inner, ArrayGroup) for k in (home, *readers))
        ):
            continue
        if value.name in relied_on:
            continue
        best, saving = None, 0.0
        for cone in dict.fromkeys([frozenset({producer}), _cone(graph, producer, groups[home])]):
            feeds = {name for position in cone for name in graph.nodes[position].inputs.values()}
            if not updated.isdisjoint(feeds):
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
                judged = [(edge, owner[edge.consumer]) for edge in edges] + [(edges[0], home)]
                if gain > saving and all(allows(edge, groups[k], changed[k]) for edge, k in judged):
                    best, saving = changed, gain
        if best:
            groups.update(best)
            dissolved += edges
            relied_on.update(name for k in readers for node in best[k].recomputed for name in node.inputs.values())
    return dissolved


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
