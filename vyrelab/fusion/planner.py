"""Choosing the groups greedily, or adopting those of a partition."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import Literal, NamedTuple

from vyrelab.errors import InputError
from vyrelab.fusion import codes
from vyrelab.fusion.clusters import Clusters
from vyrelab.fusion.codes import Rejection
from vyrelab.fusion.groups import Group
from vyrelab.fusion.legality import pair_rejection
from vyrelab.fusion.options import Pair, Partition, PlanOptions
from vyrelab.fusion.priorities import consumers_first, epilogue_edges, neighbours, trailing_nodes
from vyrelab.fusion.recomputation import can_recompute, recompute, with_copies
from vyrelab.fusion.referee import Referee, rejections
from vyrelab.fusion.refusals import Refusals
from vyrelab.fusion.rules import Candidate, Rule, obstacle_of, one_domain, profitable, unbuildable, vyre_pair
from vyrelab.ir.dataflow import Edge
from vyrelab.ir.graph import ProgramGraph
from vyrelab.wording import first_few

OPEN_SIBLINGS = 4  # how many earlier readers of a value a new one is tried against
SMALL_GRAPH, RETRIED_NODES = 64, 640  # nodes: of a graph that is planned again, and in all its further plans
LEAST_GAIN = 0.02  # for which a later plan replaces an earlier: less is within the cost model's error
Options = PlanOptions  # its name in released pickles

# Forcing last changes least, but can come too late. Recomputing may need the two ends in kernels of their own.
Forcing = Literal["last", "first", "alone"]


class Choice(NamedTuple):
    """The groups, why each edge between two of them was refused, and the pairs of nodes that were joined first."""

    groups: list[Group]
    refusals: Refusals
    starts: tuple[Pair, ...]


def choose_groups(graph: ProgramGraph, options: PlanOptions) -> Choice:
    """The greedy plan, or that of the partition, with as many of the forced edges fused as can be."""
    referee, starts = Referee(graph, options), options.starts or ()
    may_retry = len(graph.nodes) <= SMALL_GRAPH and options.method == "greedy" and profitable in options.rules
    if may_retry and options.starts is None:  # they do not depend on flips, so that a flip changes little
        best = _best_start(Referee(graph, replace(options, force=(), forbid=()), remembers=True))
        if not options.force and not options.forbid:
            return best
        starts = best.starts

    def unmet(choice: Choice) -> list[Edge]:
        return [edge for edge in choice.refusals if edge[:2] in options.force]

    best = _Planner(referee).run("last", starts)
    for forcing in ("first", "alone"):
        may_move_a_cut = forcing == "first" and any(_is_forced_past_one_loop(group, options) for group in best.groups)
        if not may_move_a_cut and all(map(best.refusals.own_objection, unmet(best))):
            break
        surplus = len(unmet(other := _Planner(referee).run(forcing, starts))) - len(unmet(best))
        if surplus < 0 or (surplus == 0 and may_move_a_cut and _is_cheaper(other, best, referee)):
            best = other
    return best


def _best_start(referee: Referee) -> Choice:
    """The best of several greedy plans.

    An early merge can stand in the way of a better one. So each two neighbours that were left apart get a turn.
    """
    graph, best = referee.graph, _Planner(referee).run("last")
    apart = (pair for pair in neighbours(graph) if not any(group._members.issuperset(pair) for group in best.groups))
    for pair in islice(apart, RETRIED_NODES // max(1, len(graph.nodes))):
        could_join = referee.allows(referee.group(best.refusals.between(pair)))
        if could_join and _is_cheaper(other := _Planner(referee).run("last", (pair, *best.starts)), best, referee):
            best = other
    return best


def _is_cheaper(new: Choice, old: Choice, referee: Referee) -> bool:
    ms, to_beat = (sum(map(referee.cost, each.groups)) for each in (new, old))
    return ms < to_beat - LEAST_GAIN * abs(to_beat)


def _is_forced_past_one_loop(kernel: Group, options: PlanOptions) -> bool:
    """Whether it holds a forced edge, and its operations only run one after another, which the rules would not have."""
    has_forced = any(map(kernel._members.issuperset, options.force))
    return has_forced and one_domain in options.rules and obstacle_of(kernel) is not None


def require_runnable(graph: ProgramGraph, options: PlanOptions) -> None:
    """Raise unless each part of the partition can be one kernel."""
    planner = _Planner(Referee(graph, options))
    for part, rejection in planner.adopt(options.partition) or planner.flaws(planner.as_given()):
        names = first_few([graph.nodes[node].name for node in part], 8)
        cause = f"The part with {names} cannot be one kernel. {rejection.code}: {rejection.reason}"
        raise InputError(cause, rejection.fix)


class _Planner:
    def __init__(self, referee: Referee) -> None:
        self.graph, self.options, self.referee = referee.graph, referee.options, referee
        self.refusals: dict[Edge, Rejection] = {}
        self.forced: tuple[Pair, ...] = ()  # the pairs for which policy is being overruled
        self.alone: dict[int, Rejection] = {}  # the nodes that join no other, and why
        self.ties: list[Edge] | None = None  # the merges that are waiting, while any may
        self.start_over()

    def start_over(self) -> None:
        self.clusters = Clusters(self.graph)
        self.owner = self.clusters.owner
        self.groups: dict[int, Group] = {}
        self.judged: dict[Edge, tuple[Group, Group]] = {}
        self.proposal: tuple[Group, Group, Group] | None = None

    def group(self, part: int) -> Group:
        if part not in self.groups:
            self.groups[part] = self.referee.group(self.clusters.members[part])
        return self.groups[part]

    def merge(self, a: int, b: int) -> int:
        for part in (a, b):
            self.groups.pop(part, None)
        return self.clusters.merge(a, b)

    def run(self, forcing: Forcing, starts: tuple[Pair, ...] = ()) -> Choice:
        """One plan. The `starts` are joined before any other nodes, if the rules allow it, even at a loss."""
        options = self.options
        backwards = consumers_first(self.graph)
        forced = [edge for edge in backwards if edge[:2] in options.force]
        if options.method == "partition":
            self.follow_partition(forced, forcing)
        elif options.method == "in order" and forcing == "last":
            self.accept_in_order()
        else:
            self.force_first(forced, forcing)
            for pair in () if self.alone else starts:
                self.join(pair, self.referee.allows)
            self.settle(epilogue_edges(self.graph))
            # Then free edges, so that a kernel that grows too long is cut between formulas, not inside one.
            self.settle(list(filter(self.is_free, backwards)))
            # A merge that gains nothing waits, as it may stand in the way of one that does.
            self.ties = [] if profitable in options.rules else None
            if trailing := trailing_nodes(self.graph):
                self.grow([edge for edge in backwards if edge.consumer not in trailing])
            self.grow(backwards)
            ties, self.ties = self.ties, None
            if ties:
                self.grow(backwards)
        if self.force(forced) and options.method != "partition":
            self.settle(backwards)
        groups = self.recomputing(forced)
        computed = {part: group._computed_at for part, group in groups.items()}
        apart = (edge for edge in self.graph.edges if edge.producer not in computed[self.owner[edge.consumer]])
        refusals = Refusals(self.referee, self.clusters, {edge: self.refusals[edge] for edge in apart})
        return Choice(list(groups.values()), refusals, starts)

    def grow(self, edges: Sequence[Edge]) -> None:
        self.settle(edges)
        while self.options.method != "edges only" and self.join_siblings():
            self.settle(edges)

    def recomputing(self, forced: Sequence[Edge]) -> dict[int, Group]:
        """The groups, with what they compute again: as the partition says, where it pays, or for a forced edge."""
        groups = {part: self.group(part) for part in self.clusters.members}
        if self.options.method == "partition":
            groups = groups if self.flaws(given := self.as_given()) else given
        elif self.options.method == "greedy" and not self.alone:
            recompute(self.graph, groups, self.owner, self.referee.cost, self.allows_recomputing)
        copies = {part: group._duplicated for part, group in groups.items() if group._duplicated}
        groups = with_copies(self.graph, groups, copies) if copies else groups
        for edge in forced:
            part = self.owner[edge.consumer]
            if part != self.owner[edge.producer] and can_recompute(self.graph, edge.producer):
                more = copies | {part: groups[part]._duplicated | {edge.producer}}
                if not self.flaws(tried := with_copies(self.graph, groups, more)):
                    groups, copies = tried, more
        return groups

    def flaws(self, groups: dict[int, Group]) -> list[tuple[Sequence[int], Rejection]]:
        referee = self.referee
        found = (
            (group.positions, referee.forbidden(group._computed_at) or referee.flaw(group)) for group in groups.values()
        )
        return [(positions, rejection) for positions, rejection in found if rejection]

    def is_free(self, edge: Edge) -> bool:
        """Whether the edge joins two elementwise operations, and fusing it computes nothing twice."""
        name, producer, consumer = self.graph.values[edge.value].name, *(self.graph.nodes[k] for k in edge[:2])
        if not (producer.op and consumer.op and producer.op.kind == consumer.op.kind == "map"):
            return False
        places = sum(consumer.inputs.get(operand.buffer or "") == name for operand in consumer.op.operands)
        return places == 1 and len(self.graph.flow.consumers[name]) == 1

    def join(self, pair: Pair, allows: Callable[[Group], bool]) -> bool:
        """Put two nodes in the smallest kernel that holds both, and say whether they now share one."""
        if (a := self.owner[pair[0]]) != (b := self.owner[pair[1]]):
            parts = self.clusters.hull(a, b)
            nodes = {node for part in parts for node in self.clusters.members[part]}
            if self.referee.forbidden(nodes) or not allows(self.referee.group(nodes)):
                return False
            reduce(self.merge, parts)
        return True

    def force_first(self, edges: Sequence[Edge], forcing: Forcing) -> None:
        """Give each edge the smallest kernel that holds both its ends."""
        for edge in edges if forcing != "last" else ():
            is_joined = self.join(edge[:2], lambda kernel: not self.referee.objection(kernel._members))
            if not is_joined and forcing == "alone":
                producer, consumer = (self.graph.nodes[position].name for position in edge[:2])
                reason = f"{consumer} is forced to recompute {producer}, for which each needs a kernel of its own."
                self.alone |= dict.fromkeys(edge[:2], Rejection(codes.FORBIDDEN, reason, "Take it out of force=."))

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
        if (rejection := self.apart(a, b)) is None:
            candidate = self.candidate(edge, *sides)
            is_forced = any({self.owner[pair[0]], self.owner[pair[1]]} == {a, b} for pair in self.forced)
            rejection = self.referee.judge(candidate, rules, is_forced)
            if rejection is None and self.ties is not None and self.is_tie(candidate):
                self.ties.append(edge)
                return False
            if rejection is None:
                self.groups[self.merge(a, b)] = candidate.merged
                return True
        # It stands until a side changes. So does a cycle: only a side can take in the third group that makes it.
        self.refusals[edge], self.judged[edge] = rejection, sides
        return False

    def is_tie(self, candidate: Candidate) -> bool:
        if candidate.merged.dispatch_count <= 1:
            return False
        first, second, merged = map(self.referee.cost, (candidate.first, candidate.second, candidate.merged))
        return merged >= (first + second) * 0.999

    def apart(self, a: int, b: int) -> Rejection | None:
        return self.referee.apart(self.clusters, a, b) or self.alone.get(a) or self.alone.get(b)

    def candidate(self, edge: Edge, first: Group, second: Group) -> Candidate:
        if self.proposal is None or self.proposal[:2] != (first, second):
            self.proposal = first, second, self.referee.joined(first, second)
        return self.referee.candidate(edge, *self.proposal)

    def allows_recomputing(self, edge: Edge, before: Group, after: Group) -> bool:
        if edge.producer in before._members:  # it only stores other values now
            return unbuildable(after, self.options.limits) is None
        referee = self.referee
        candidate = referee.candidate(edge, referee.group(after._duplicated - after._members), before, after)
        forbidden = referee.forbidden(after._computed_at)
        return not (forbidden or referee.judge(candidate, self.options.rules, forced=False))

    def accept_in_order(self) -> None:
        """Accept the legal edges in order, as vyre does. It knows no limits, so a group past one is grown again."""
        graph, accepted = self.graph, []
        further = [rule for rule in self.options.rules if rule is not vyre_pair]
        for edge in graph.edges:
            a, b = self.owner[edge.producer], self.owner[edge.consumer]
            nodes = graph.nodes[edge.producer], graph.nodes[edge.consumer]
            rejection = pair_rejection(graph, *nodes, graph.values[edge.value].name)
            if a != b:
                rejection = rejection or self.apart(a, b)
                if further and not rejection:
                    candidate = self.candidate(edge, self.group(a), self.group(b))
                    rejection = next(rejections(candidate, further), None)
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

    def follow_partition(self, forced: Sequence[Edge], forcing: Forcing) -> None:
        """Adopt the partition, cut where a flip has made a part impossible."""
        self.refusals = dict.fromkeys(self.graph.edges, Rejection(codes.PARTITIONED))
        for objection in (None, self.referee.flaw) if forcing != "first" else (self.needs_a_cut,):
            self.start_over()
            self.force_first(forced, forcing)
            self.adopt(self.options.partition, objection)
            if not self.flaws(self.as_given()):
                break
        for edge in self.graph.edges:
            self.refusals[edge] = self.referee.forbidden(edge[:2]) or self.refusals[edge]

    def needs_a_cut(self, kernel: Group) -> Rejection | None:
        """Why a kernel cannot be built, or is no longer one loop, now that a forced edge has joined two parts."""
        if _is_forced_past_one_loop(kernel, self.options):
            return Rejection(codes.PARTITIONED)
        return self.referee.flaw(kernel)

    def adopt(
        self, partition: Partition, objection: Callable[[Group], Rejection | None] | None = None
    ) -> list[tuple[Sequence[int], Rejection]]:
        """Merge each part's own nodes, and give the cuts that had to be made.

        The nodes come in order, so a valid partition never meets a cycle on the way.
        """
        cuts: list[tuple[Sequence[int], Rejection]] = []
        for part, _ in partition:
            first, *others = part
            for node in others:
                if (a := self.owner[first]) == (b := self.owner[node]):
                    continue
                rejection = self.apart(a, b)
                if objection and not rejection:
                    rejection = objection(self.group(a)._joined_by(self.group(b)))
                if rejection:
                    first = node
                    cuts.append((part, rejection))
                else:
                    self.merge(a, b)
        return cuts

    def as_given(self) -> dict[int, Group]:
        """The groups, each recomputing what its part of the partition does, unless that is forbidden."""
        copies: dict[int, set[int]] = {}
        for part in self.options.partition:
            barred = {a for a, b in self.options.forbid if b in part.members or b in part.copies}
            for home in {self.owner[node] for node in part.members} if part.copies else ():
                copies.setdefault(home, set()).update(set(part.copies) - barred)
        return with_copies(self.graph, {part: self.group(part) for part in self.clusters.members}, copies)
