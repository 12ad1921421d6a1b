"""Whose fault a refusal is: the edge's own, or that of two other nodes between which a cut had to fall."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from vyrelab.codegen.footprint import Footprint, operation, product_last, result_of
from vyrelab.codegen.placement import Obstacle
from vyrelab.fusion import codes
from vyrelab.fusion.access import Sharing
from vyrelab.fusion.clusters import Clusters
from vyrelab.fusion.codes import Conflict, Rejection, as_reason
from vyrelab.fusion.groups import Group
from vyrelab.fusion.merge import pinned_size
from vyrelab.fusion.merged_group import MergedGroup
from vyrelab.fusion.options import Pair
from vyrelab.fusion.recomputation import can_recompute
from vyrelab.fusion.referee import Referee
from vyrelab.fusion.rules import obstacle_of, vyre_pair
from vyrelab.ir.dataflow import Edge

FARTHEST = 256  # nodes between the ends of an edge, past which the cause of a cycle is not looked for


class Refusals(Mapping[Edge, Rejection]):
    """Why each edge between two kernels is refused.

    The planner only `met` an objection to the merge of two whole groups. Its cause is looked for when it is asked for.
    """

    def __init__(self, referee: Referee, clusters: Clusters, met: dict[Edge, Rejection]) -> None:
        self._referee, self._clusters, self._met = referee, clusters, met
        self._graph, self._found = referee.graph, dict[Edge, Rejection]()
        self._proposals: dict[Pair, tuple[Group, Group, Group]] = {}

    def __iter__(self) -> Iterator[Edge]:
        return iter(self._met)

    def __len__(self) -> int:
        return len(self._met)

    def __contains__(self, edge: object) -> bool:
        return edge in self._met

    def __getitem__(self, edge: Edge) -> Rejection:
        if edge not in self._found:
            nodes = self._graph.nodes[edge.producer], self._graph.nodes[edge.consumer]
            self._found[edge] = self._cause(edge, self._met[edge]).addressed_to(nodes)
        return self._found[edge]

    def between(self, pair: Pair) -> list[int]:
        """The smallest kernel that holds two nodes: they, and all that must run between them."""
        return self._unmerged.hull(*pair)

    def own_objection(self, edge: Edge) -> Rejection | None:
        """Why no `force` can fuse an edge, in the smallest kernel with both its ends or by recomputing the producer."""
        referee, nodes = self._referee, self.between(edge[:2])
        if len(nodes) == 2:
            return referee.objection(nodes)
        if self._can_recompute(edge):
            return None
        if (found := referee.objection(nodes)) is None or found.category != "correctness":
            return found
        direct = referee.objection(edge[:2])
        if direct and direct.category == "correctness":
            return direct
        facts = as_reason(obstacle.facts) if (obstacle := obstacle_of(referee.group(nodes))) else found.reason
        reason = f"{self._graph.nodes[nodes[-2]].name} must run between the two, and cannot join them. {facts}"
        return Rejection(codes.DEPENDENCY_CYCLE, reason)

    def _can_recompute(self, edge: Edge) -> bool:
        if not can_recompute(self._graph, edge.producer):
            return False
        alone = self._referee.group([edge.consumer])
        return not self._referee.flaw(alone._storing(alone.outputs, frozenset({edge.producer})))

    @cached_property
    def _unmerged(self) -> Clusters:
        return Clusters(self._graph)

    @cached_property
    def _crossings(self) -> dict[Pair, Pair]:
        """For each two kernels of which one must precede the other, the first two nodes that make it so."""
        owner = self._clusters.owner
        return {(owner[a], owner[b]): (a, b) for a, b in sorted(self._graph.orderings, reverse=True)}

    @cached_property
    def _edges(self) -> dict[Pair, Edge]:
        return {edge[:2]: edge for edge in self._graph.edges}

    def _cause(self, edge: Edge, met: Rejection) -> Rejection:
        options = self._referee.options
        if met.code == codes.PARTITIONED and options.planner == "exact":
            met = self._merging(edge, forced=False) or Rejection(met.code, "The best partition found keeps them apart.")
        is_vyres = vyre_pair in options.rules and met.code in codes.VYRE  # whose codes are fixed, whatever lies behind
        if met.code in (codes.FUSION_OFF, codes.FORBIDDEN) or (is_vyres and met.code != codes.DEPENDENCY_CYCLE):
            return met
        if met.code == codes.DEPENDENCY_CYCLE and not self._unmerged.are_near(*edge[:2], FARTHEST):
            reason = f"{met.reason} The consumer's kernel could only compute the value again."
            return Rejection(codes.NOT_PROFITABLE, reason) if self._can_recompute(edge) else met
        firm = self._merging(edge, forced=True) if met.category == "policy" else met
        if firm and (own := self.own_objection(edge)):
            return met if is_vyres else own
        met = firm if firm and met.code == codes.LONG_KERNEL else met  # force would only move the cut
        if met.category != "correctness" and met.code != codes.DIFFERENT_DOMAINS:
            return met
        pair, facts = self._conflict(edge, met)
        is_own = pair == edge[:2] and met.code == codes.NEEDS_GRID_SYNC  # yet force can fuse it, in one workgroup
        if is_own and (obstacle_of(self._proposal(edge)[2]) or not self._merging(edge, forced=True)):
            return Rejection(codes.DIFFERENT_DOMAINS, facts)
        if is_vyres or (met.category == "policy" and (pair == edge[:2] or self._can_share(pair))):
            return met if pair == edge[:2] else Conflict(met.code, met.reason, met.fix, pair, met.reason)
        first, second = (self._graph.nodes[position].name for position in pair)
        reason = f"{first} and {second} are in conflict. {facts}"
        return Conflict(codes.CONFLICT_ELSEWHERE, reason, nodes=pair, facts=facts)

    def _can_share(self, pair: Pair) -> bool:
        """Whether `force` could put two nodes in one dispatch."""
        nodes = self.between(pair)
        if self._referee.objection(nodes):
            return False
        kernel = self._referee.group(nodes)._inner
        return not isinstance(kernel, MergedGroup) or kernel.merge.phase_count == 1

    def _owners(self, edge: Edge) -> Pair:
        return self._clusters.owner[edge.producer], self._clusters.owner[edge.consumer]

    def _proposal(self, edge: Edge) -> tuple[Group, Group, Group]:
        """The two kernels of an edge, and both as one. All the edges between them share its analysis."""
        if (owners := self._owners(edge)) not in self._proposals:
            first, second = (self._referee.group(self._clusters.members[part]) for part in owners)
            self._proposals[owners] = first, second, self._referee.group(first._members | second._members)
        return self._proposals[owners]

    def _merging(self, edge: Edge, forced: bool) -> Rejection | None:
        """The objection to making the two kernels of an edge one."""
        referee = self._referee
        if rejection := referee.apart(self._clusters, *self._owners(edge)):
            return rejection
        return referee.judge(referee.candidate(edge, *self._proposal(edge)), referee.options.rules, forced)

    def _conflict(self, edge: Edge, met: Rejection) -> tuple[Pair, str]:
        """The two nodes that keep the kernels of an edge from being one, and the facts."""
        if met.code == codes.DEPENDENCY_CYCLE and len(parts := self._clusters.hull(*self._owners(edge))) > 2:
            pair = self._crossings[parts[0], parts[1]]
            cause = self._objection_to(behind) if (behind := self._edges.get(pair)) else None
            if isinstance(cause, Conflict):
                return cause.nodes, f"{met.reason} {cause.facts}"
            return pair, f"{met.reason} {cause.reason if cause else ''}".strip()
        merged = self._proposal(edge)[2]
        if obstacle := obstacle_of(merged):
            return self._obstructed(merged, obstacle), as_reason(obstacle.facts)
        assert isinstance(merged._inner, MergedGroup)
        ids = self._graph.flow.node_ids
        if met.code == codes.WORKGROUP_MISMATCH:
            first, second, *_ = {size: ids[node.name] for node in merged.nodes if (size := pinned_size(node))}.values()
            return (first, second), met.reason
        racing = (each for each in merged._inner.merge.hazards if each.sharing == Sharing.GRID)
        pairs = ((ids[each.producer], ids[each.consumer]) for each in racing if {*each[:2]} <= ids.keys())
        return next(pairs, edge[:2]), met.reason

    def _objection_to(self, edge: Edge) -> Rejection | None:
        """What parts the two kernels of an edge, even of one that is fused by recomputing its value."""
        if edge in self:
            return self[edge]
        met = self._merging(edge, forced=False)
        return self._cause(edge, met) if met else None

    def _obstructed(self, merged: Group, obstacle: Obstacle) -> Pair:
        """The node that a kernel cannot compute, and the first that needs it out of place, or else the anchor."""
        graph, threads = self._graph, self._referee.options.workgroup_size
        blocked = graph.flow.producers[obstacle.value]
        if obstacle.kind in ("gathered", "other_row"):
            for later in merged.positions[merged.positions.index(blocked) + 1 :]:
                nodes = [graph.nodes[position] for position in self.between((blocked, later))]
                found = Footprint.of(nodes, {result_of(graph.nodes[later])}, threads)
                if isinstance(found, Obstacle) and found[:2] == obstacle[:2]:
                    return blocked, later
        others = [node for node in product_last(merged.nodes) if node is not graph.nodes[blocked]]
        anchor = max(reversed(others), key=lambda node: (bool(node.updated), operation(node).kind != "map"))
        first, second = sorted((blocked, graph.flow.node_ids[anchor.name]))
        return first, second
