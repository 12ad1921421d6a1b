"""Choosing the groups."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vyrelab.errors import InputError, InputTypeError
from vyrelab.fusion import codes
from vyrelab.fusion.clusters import Clusters
from vyrelab.fusion.codes import Rejection
from vyrelab.fusion.cost import CostModel, checked
from vyrelab.fusion.groups import Group
from vyrelab.fusion.legality import loop_rejection, pair_rejection
from vyrelab.fusion.recomputation import recompute
from vyrelab.fusion.rules import RULE_SETS, Candidate, Method, Rule, obstacle_of, unbuildable, vyre_pair
from vyrelab.ir.dataflow import Edge, Loop
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.limits import Limits

Pair = tuple[int, int]
OPEN_SIBLINGS = 4  # how many earlier readers of a value a new one is tried against


@dataclass(frozen=True)
class PlanOptions:
    """Everything that a plan was made with. `rules_name` is "custom" for a list."""

    rules_name: str
    rules: tuple[Rule, ...]
    method: Method
    cost: CostModel
    limits: Limits
    workgroup_size: int
    forbid: tuple[Pair, ...] = ()
    force: tuple[Pair, ...] = ()
    partition: tuple[tuple[int, ...], ...] = ()

    def for_body(self, loop: Loop) -> "PlanOptions":
        """The same for the body of a loop, less what names nodes. Its `until` takes one of each kernel's bindings."""
        limits = replace(self.limits, storage_buffers=max(1, self.limits.storage_buffers - bool(loop.until)))
        method = "greedy" if self.method == "partition" else self.method
        return replace(self, method=method, limits=limits, forbid=(), force=(), partition=())

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "method" not in state:  # a released pickle, in which the rules and the partition imply it
            implied = next((each.method for each in RULE_SETS.values() if each.rules == state["rules"]), "greedy")
            state |= {"method": implied, "partition": ()} if state["partition"] is None else {"method": "partition"}
        vars(self).update(state)


Options = PlanOptions  # its name in released pickles


def choose_groups(graph: ProgramGraph, options: PlanOptions) -> tuple[list[Group], dict[Edge, Rejection]]:
    """The groups, and why each edge between two of them was refused."""
    for forced_first in (False, True):  # forcing last changes least, but can come too late
        planner = _Planner(graph, options)
        planner.run(forced_first)
        groups = {part: planner.group(part) for part in planner.clusters.members}
        apart = [edge for edge in graph.edges if planner.owner[edge.producer] != planner.owner[edge.consumer]]
        refusals = {edge: planner.refusals[edge] for edge in apart}
        if options.method == "greedy":
            for edge in recompute(graph, groups, planner.owner, planner.cost, planner.allows_recomputing):
                del refusals[edge]
        if not any(edge[:2] in options.force for edge in refusals):
            break
    return list(groups.values()), refusals


class _Planner:
    def __init__(self, graph: ProgramGraph, options: PlanOptions) -> None:
        self.graph, self.options, self.cost = graph, options, checked(options.cost)
        self.refusals: dict[Edge, Rejection] = {}
        self.forced: tuple[Pair, ...] = ()  # the pairs for which policy is being overruled
        self.start_over()

    def start_over(self) -> None:
        self.clusters = Clusters(self.graph)
        self.owner = self.clusters.owner
        self.groups: dict[int, Group] = {}
        self.judged: dict[Edge, tuple[Group, Group]] = {}
        self.proposal: tuple[Group, Group, Group] | None = None

    def group(self, part: int) -> Group:
        if part not in self.groups:
            self.groups[part] = Group(self.graph, self.clusters.members[part], self.options.workgroup_size)
        return self.groups[part]

    def merge(self, a: int, b: int) -> int:
        for part in (a, b):
            self.groups.pop(part, None)
        return self.clusters.merge(a, b)

    def run(self, forced_first: bool) -> None:
        options, edges = self.options, self.graph.edges
        # Consumers first, so that a value meets all of its readers at once, and the nearest of them first.
        backwards = sorted(edges, key=lambda edge: (-edge.producer, edge.consumer))
        forced = [edge for edge in backwards if edge[:2] in options.force]
        if options.method == "partition":
            self.adopt(options.partition)
        elif options.method == "in order" and not forced_first:
            self.accept_in_order()
        else:
            self.force(forced if forced_first else [])
            # Free edges first, so that a kernel that grows too long is cut between formulas, not inside one.
            self.settle(list(filter(self.is_free, backwards)))
            self.settle(backwards)
            while options.method != "edges only" and self.join_siblings():
                self.settle(backwards)
        if self.force(forced) and options.method != "partition":
            self.settle(backwards)

    def is_free(self, edge: Edge) -> bool:
        """Whether the edge joins two elementwise operations, and fusing it computes nothing twice."""
        name, producer, consumer = self.graph.values[edge.value].name, *(self.graph.nodes[k] for k in edge[:2])
        if not (producer.op and consumer.op and producer.op.kind == consumer.op.kind == "map"):
            return False
        places = sum(consumer.inputs.get(operand.buffer or "") == name for operand in consumer.op.operands)
        return places == 1 and len(self.graph.flow.consumers[name]) == 1

    def force(self, edges: Sequence[Edge]) -> bool:
        """Merge over these edges against policy, and say whether any did."""
        if edges:
            self.forced, self.judged = self.options.force, {}
        count = len(self.clusters.members)
        self.settle(edges)
        return len(self.clusters.members) < count

    def settle(self, edges: Sequence[Edge], rules: Sequence[Rule] | None = None) -> None:
        """Try the edges until none merges, as a merge can remove the reason for an earlier refusal."""
        changed = True
        while changed:
            changed, edges = False, [edge for edge in edges if self.owner[edge.producer] != self.owner[edge.consumer]]
            for edge in edges:
                changed |= self.attempt(edge, self.options.rules if rules is None else rules)

    def join_siblings(self) -> bool:
        changed = False
        for value, consumers in self.graph.flow.consumers.items():
            readers: list[int] = []
            for consumer in consumers:
                for reader in readers[: -OPEN_SIBLINGS - 1 : -1]:
                    changed |= self.attempt(
                        Edge(reader, consumer, self.graph.flow.value_ids[value]), self.options.rules
                    )
                    if self.owner[reader] == self.owner[consumer]:
                        break
                else:
                    readers.append(consumer)
        return changed

    def attempt(self, edge: Edge, rules: Sequence[Rule]) -> bool:
        a, b = self.owner[edge.producer], self.owner[edge.consumer]
        if a == b or self.judged.get(edge) == (sides := (self.group(a), self.group(b))):
            return False
        rejection = self.forbidden(a, b) or self.cycle(a, b)
        if rejection is None:
            candidate = self.candidate(edge, *sides)
            rejection = self.judge(candidate, rules, forced=self.joins(self.forced, a, b) is not None)
            if rejection is None:
                self.groups[self.merge(a, b)] = candidate.merged
                return True
        self.refusals[edge] = rejection
        if rejection.code != codes.DEPENDENCY_CYCLE:  # that one depends on a third group too
            self.judged[edge] = sides
        return False

    def candidate(self, edge: Edge, first: Group, second: Group) -> Candidate:
        graph, value = self.graph, self.graph.values[edge.value]
        siblings = graph.flow.producers.get(value.name) != edge.producer
        if self.proposal is None or self.proposal[:2] != (first, second):
            self.proposal = first, second, first._joined_by(second)
        producer, consumer = graph.nodes[edge.producer], graph.nodes[edge.consumer]
        return Candidate(graph, producer, consumer, value, siblings, *self.proposal, self.options.limits, self.cost)

    def judge(self, candidate: Candidate, rules: Iterable[Rule], forced: bool) -> Rejection | None:
        """The first objection. A limit goes ahead of a policy, so that what is called policy can really be forced."""
        for rule in rules:
            rejection = _asked(rule, candidate)
            if rejection is None or (forced and rejection.category == "policy"):
                continue
            moot = rejection.code in (codes.FUSION_OFF, codes.LONG_KERNEL, *codes.VYRE) or obstacle_of(candidate.merged)
            if rejection.category != "policy" or moot:
                return rejection
            return unbuildable(candidate.merged, candidate.limits) or rejection
        return unbuildable(candidate.merged, candidate.limits)

    def allows_recomputing(self, edge: Edge, before: Group, after: Group) -> bool:
        if edge.producer in before._members:  # it only stores other values now
            return unbuildable(after, self.options.limits) is None
        computed = after._members | after._duplicated
        if any(computed.issuperset(pair) for pair in self.options.forbid):
            return False
        graph, copies = self.graph, Group(self.graph, after._duplicated - after._members)
        ends = graph.nodes[edge.producer], graph.nodes[edge.consumer], graph.values[edge.value]
        candidate = Candidate(graph, *ends, False, copies, before, after, self.options.limits, self.cost)
        return self.judge(candidate, self.options.rules, forced=False) is None

    def joins(self, pairs: Iterable[Pair], a: int, b: int) -> Pair | None:
        return next((pair for pair in pairs if {self.owner[pair[0]], self.owner[pair[1]]} == {a, b}), None)

    def forbidden(self, a: int, b: int) -> Rejection | None:
        """Why two parts stay apart whatever the rules say. A loop is always a part of its own."""
        if (pair := self.joins(self.options.forbid, a, b)) is None:
            return loop_rejection(self.graph.nodes[a], self.graph.nodes[b])
        first, second = (self.graph.nodes[position].name for position in pair)
        return Rejection(codes.FORBIDDEN, f"{first} and {second} may not share a kernel.")

    def cycle(self, a: int, b: int) -> Rejection | None:
        if (third := self.clusters.between(a, b)) is None:
            return None
        name = self.graph.nodes[max(self.clusters.members[third])].name
        return Rejection(codes.DEPENDENCY_CYCLE, f"The kernel of {name} must run between the two.")

    def accept_in_order(self) -> None:
        """Accept the legal edges in order, as vyre does. It knows no limits, so a group past one is grown again."""
        graph, accepted = self.graph, []
        further = [rule for rule in self.options.rules if rule is not vyre_pair]
        for edge in graph.edges:
            a, b = self.owner[edge.producer], self.owner[edge.consumer]
            nodes = graph.nodes[edge.producer], graph.nodes[edge.consumer]
            rejection = pair_rejection(graph, *nodes, graph.values[edge.value].name)
            if a != b:
                rejection = rejection or self.forbidden(a, b) or self.cycle(a, b)
                if further and not rejection:
                    candidate = self.candidate(edge, self.group(a), self.group(b))
                    rejection = next(filter(None, (_asked(rule, candidate) for rule in further)), None)
            if rejection:
                self.refusals[edge] = rejection
                continue
            accepted.append(edge)
            if a != b:
                self.merge(a, b)
        members, limits = self.clusters.members, self.options.limits
        too_large = {part for part in members if len(members[part]) > 1 and unbuildable(self.group(part), limits)}
        if too_large:
            parts = [self.owner[edge.producer] for edge in accepted]
            self.start_over()
            for edge, part in zip(accepted, parts, strict=True):
                if part not in too_large and self.owner[edge.producer] != self.owner[edge.consumer]:
                    self.clusters.merge(self.owner[edge.producer], self.owner[edge.consumer])
            self.settle(accepted[::-1], further)

    def adopt(self, partition: Sequence[Sequence[int]]) -> None:
        """Take the user's parts. Their nodes come in order, so a valid partition never meets a cycle on the way."""
        self.refusals = dict.fromkeys(self.graph.edges, Rejection(codes.PARTITIONED))
        for first, *others in partition:
            rejection = None
            for node in others:
                a, b = self.owner[first], self.owner[node]
                if rejection := self.forbidden(a, b) or self.cycle(a, b):
                    break
                self.clusters.merge(a, b)
            if others and not rejection:
                rejection = unbuildable(self.group(self.owner[first]), self.options.limits)
            if rejection:
                names = ", ".join(self.graph.nodes[node].name for node in (first, *others[:7]))
                cause = f"The part with {names} cannot be one kernel. {rejection.code}: {rejection.reason}"
                raise InputError(cause, rejection.fix)


def _asked(rule: Rule, candidate: Candidate) -> Rejection | None:
    rejection = rule(candidate)
    if rejection is not None and not isinstance(rejection, Rejection):
        raise InputTypeError(
            f"The rule {getattr(rule, '__name__', rule)} returned {rejection!r}.",
            "Return None to allow the merge, or vl.Rejection(code, reason) to refuse it.",
        )
    return rejection
