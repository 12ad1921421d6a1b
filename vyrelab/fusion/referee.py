"""Putting kernels to the rules, and to the checks that no rule can switch off."""

from collections.abc import Container, Iterable, Iterator

from vyrelab.errors import InputTypeError
from vyrelab.fusion import codes
from vyrelab.fusion.access import Sharing
from vyrelab.fusion.array_group import ArrayGroup
from vyrelab.fusion.clusters import Clusters
from vyrelab.fusion.codes import Rejection, as_reason
from vyrelab.fusion.cost import checked
from vyrelab.fusion.groups import Group
from vyrelab.fusion.legality import loop_rejection
from vyrelab.fusion.merged_group import MergedGroup
from vyrelab.fusion.options import PlanOptions
from vyrelab.fusion.rules import LONG_MERGE, Candidate, Rule, obstacle_of, one_domain, profitable, unbuildable
from vyrelab.ir.dataflow import Edge
from vyrelab.ir.graph import ProgramGraph


class Referee:
    """What the options allow in a graph: for a merge of two groups, or for a whole kernel at once.

    One that `remembers` analyses each group once, for a caller that meets the same ones again and again.
    """

    def __init__(self, graph: ProgramGraph, options: PlanOptions, remembers: bool = False) -> None:
        self._known: dict[frozenset[int], Group] | None = {} if remembers else None
        self.graph, self.options, self.cost = graph, options, checked(options.cost)
        # Whether one merge pays says nothing of a whole kernel.
        self._kernel_rules = [rule for rule in options.rules if rule is not profitable]

    def group(self, positions: Iterable[int]) -> Group:
        group = Group(self.graph, positions, self.options.workgroup_size)
        return group if self._known is None else self._known.setdefault(group._members, group)

    def joined(self, first: Group, second: Group) -> Group:
        if self._known is None:
            return first._joined_by(second)
        members = first._members | second._members
        return self._known.get(members) or self._known.setdefault(members, first._joined_by(second))

    def candidate(self, edge: Edge, first: Group, second: Group, merged: Group) -> Candidate:
        graph, value = self.graph, self.graph.values[edge.value]
        siblings = graph.flow.producers.get(value.name) != edge.producer
        ends = graph.nodes[edge.producer], graph.nodes[edge.consumer]
        return Candidate(graph, *ends, value, siblings, first, second, merged, self.options.limits, self.cost)

    def judge(self, candidate: Candidate, rules: Iterable[Rule], forced: bool) -> Rejection | None:
        """The first objection. A limit goes ahead of a policy, so that what is called policy can really be forced."""
        for rejection in rejections(candidate, rules):
            if forced and not _is_firm(rejection, candidate.merged):
                continue
            moot = rejection.code in (codes.FUSION_OFF, codes.LONG_KERNEL, *codes.VYRE) or obstacle_of(candidate.merged)
            if rejection.category != "policy" or moot:
                return rejection
            return unbuildable(candidate.merged, candidate.limits) or rejection
        return unbuildable(candidate.merged, candidate.limits)

    def apart(self, clusters: Clusters, a: int, b: int) -> Rejection | None:
        """Why two parts stay apart whatever the rules say. A loop is always a part of its own."""
        nodes, owner = self.graph.nodes, clusters.owner
        for pair in self.options.forbid:
            if {owner[pair[0]], owner[pair[1]]} == {a, b}:
                return self.forbidden(pair)
        if rejection := loop_rejection(nodes[a], nodes[b]):
            return rejection
        if (third := clusters.between(a, b)) is None:
            return None
        name = nodes[max(clusters.members[third])].name
        return Rejection(codes.DEPENDENCY_CYCLE, f"The kernel of {name} must run between the two.")

    def forbidden(self, positions: Container[int]) -> Rejection | None:
        for a, b in self.options.forbid:
            if a in positions and b in positions:
                names = self.graph.nodes[a].name, self.graph.nodes[b].name
                return Rejection(codes.FORBIDDEN, f"{' and '.join(names)} may not share a kernel.")
        return None

    def flaw(self, kernel: Group) -> Rejection | None:
        """Why a kernel cannot be built, whatever the rules."""
        if len(kernel._computed) == 1:
            return None
        if rejection := loop_rejection(*kernel._computed):
            return rejection
        if kernel.recomputed and not isinstance(kernel._inner, ArrayGroup):
            facts = obstacle.facts if (obstacle := obstacle_of(kernel)) else "it holds a hand-written program"
            return Rejection(codes.DIFFERENT_DOMAINS, f"Only one loop can recompute a value. {as_reason(facts)}")
        return unbuildable(kernel, self.options.limits)

    def objection(self, positions: Iterable[int]) -> Rejection | None:
        """What `force` cannot overrule in one kernel of these nodes."""
        kernel = self.group(positions)
        candidates = (self._within(kernel, edge) for edge in self._edges(kernel))
        found = (each for candidate in candidates for each in rejections(candidate, self._kernel_rules))
        firm = (rejection for rejection in found if _is_firm(rejection, kernel))
        return loop_rejection(*kernel.nodes) or next(firm, None) or self.flaw(kernel)

    def allows(self, kernel: Group) -> bool:
        """Whether it can be built, and hangs together by edges and shared inputs to which no rule objects."""
        if len(kernel._computed) > 1 and loop_rejection(*kernel._computed):
            return False
        if one_domain in self._kernel_rules and obstacle_of(kernel):
            return False
        joined = {position: {position} for position in kernel._computed_at}
        for links in (self._edges(kernel), self._siblings(kernel)):
            for link in links:
                a, b = joined[link.producer], joined[link.consumer]
                if a is not b and not any(rejections(self._within(kernel, link), self._kernel_rules)):
                    a |= b
                    joined.update(dict.fromkeys(b, a))
        return len(next(iter(joined.values()))) == len(joined) and self.flaw(kernel) is None

    def _within(self, kernel: Group, link: Edge) -> Candidate:
        """A link of a kernel, as the merge of the nodes before its consumer with the rest."""
        computed = kernel._computed_at
        before = frozenset(position for position in computed if position < link.consumer)
        return self.candidate(link, self.group(before), self.group(computed - before), kernel)

    def _edges(self, kernel: Group) -> Iterator[Edge]:
        flow, computed = self.graph.flow, kernel._computed_at
        for position in sorted(computed):
            for value in self.graph.nodes[position].inputs.values():
                if flow.producers.get(value) in computed:
                    yield Edge(flow.producers[value], position, flow.value_ids[value])

    def _siblings(self, kernel: Group) -> Iterator[Edge]:
        flow = self.graph.flow
        for value in kernel.inputs:
            readers = [flow.node_ids[node.name] for node in kernel._computed if value in node.inputs.values()]
            yield from (Edge(a, b, flow.value_ids[value]) for k, b in enumerate(readers) for a in readers[:k])


def _is_firm(rejection: Rejection, kernel: Group) -> bool:
    """Whether `force` cannot overrule it. A race is foreseen from the operations, and one workgroup has none."""
    if rejection.code == codes.NEEDS_GRID_SYNC and isinstance(merged := kernel._inner, MergedGroup) and merged.obstacle:
        is_vast = len(kernel) > LONG_MERGE or merged.obstacle.kind == "size"
        return is_vast or any(each.sharing == Sharing.GRID for each in merged.merge.hazards)
    return rejection.category != "policy"


def rejections(candidate: Candidate, rules: Iterable[Rule]) -> Iterator[Rejection]:
    for rule in rules:
        rejection = rule(candidate)
        if isinstance(rejection, Rejection):
            yield rejection
        elif rejection is not None:
            raise InputTypeError(
                f"The rule {getattr(rule, '__name__', rule)} returned {rejection!r}.",
                "Return None to allow the merge, or vl.Rejection(code, reason) to refuse it.",
            )
