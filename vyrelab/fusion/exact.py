"""The partition of least predicted cost, as a set-partitioning problem over all the kernels that the rules allow.

There are too many kernels to analyse. So the linear relaxation is solved by column generation, in which a kernel is
analysed only once a floor on its cost says that it might help. Its reduced costs then rule out all but a few for
the integer program (Dantzig and Wolfe, 1960; Nemhauser and Wolsey, 1988, on reduced-cost fixing).
"""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import chain
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from vyrelab.fusion.candidates import MOST_NODES, Kernels, Piece
from vyrelab.fusion.grouping import in_stages
from vyrelab.fusion.groups import Group
from vyrelab.fusion.options import Bound, Part, Partition, PlanOptions
from vyrelab.fusion.planner import choose_groups
from vyrelab.fusion.referee import Referee
from vyrelab.ir.graph import ProgramGraph

SCALE, TOLERANCE = 1e4, 1e-3  # the cost to beat, as the solver sees it, and what counts as no gain
ENTERING = 100  # kernels that join the relaxation in a round
LISTED_A_SECOND = 150_000  # kernels, with their constraints: that work cannot be stopped part way
WINDOWS = 10, 16, 22, 28  # nodes in a piece, in each sweep over a large graph
Mask = NDArray[np.bool_]


def best_partition(graph: ProgramGraph, options: PlanOptions, seconds: float) -> tuple[Partition, Bound | None]:
    """The best partition found in the time, starting from the greedy one, and a bound if one was proved."""
    deadline, referee = monotonic() + seconds, Referee(graph, options)
    groups = list(in_stages(graph, choose_groups(graph, options)[0])[0])
    whole, bound = Piece(referee, range(min(len(graph.nodes), MOST_NODES)), ()), -math.inf
    if not groups:
        return (), Bound(0.0, options.forbid)
    if len(graph.nodes) <= MOST_NODES:
        everything, kept = (1 << len(graph.nodes)) - 1, sum(must << k for k, must in enumerate(whole.must_store))
        bound = whole.least_ms(Kernels(*np.array([[everything], [0], [kept], [0]])))[0]
    if not math.isclose(sum(map(referee.cost, groups)), bound):
        for most in WINDOWS:
            if most < len(graph.nodes) - WINDOWS[0] * 1.5:
                groups = _sweep(referee, groups, most, deadline)
        if len(graph.nodes) <= MOST_NODES:
            if len(graph.nodes) > WINDOWS[1]:  # this finds good plans sooner, but proves nothing
                groups = _improved(whole, groups, deadline)[0]
            groups, proved = _improved(whole, groups, deadline, complete=True)
            bound = max(bound, proved)
    partition = tuple(map(Part.of, groups))
    # A loop's step is planned greedily, so nothing is proved of it.
    is_proved = math.isfinite(bound) and not any(node.loop for node in graph.nodes)
    return partition, Bound(float(bound), options.forbid) if is_proved else None


def _sweep(referee: Referee, groups: list[Group], most: int, deadline: float) -> list[Group]:
    """Plan overlapping runs of kernels afresh, one after another, each with the rest left as it is."""
    start = 0
    while start < len(groups) and monotonic() < deadline:
        end, count = start, 0
        while end < len(groups) and (count := count + len(groups[end])) <= most:
            end += 1
        run, others = groups[start:end], [*groups[:start], *groups[end:]]
        nodes = {position for group in run for position in group._members}
        is_closed = all(group._duplicated <= nodes for group in run)
        if len(nodes) > 1 and is_closed and all(nodes.isdisjoint(group._duplicated) for group in groups[end:]):
            needed = {name for group in others for name in group.inputs}
            run = _improved(Piece(referee, nodes, needed), run, deadline)[0]
            groups = [*groups[:start], *run, *groups[end:]]
        start += max(1, len(run) // 2)
    return groups


def _improved(piece: Piece, groups: list[Group], deadline: float, complete: bool = False) -> tuple[list[Group], float]:
    """Kernels for a piece that cost no more than these, in an order that can run, and a bound on their cost."""
    seconds = deadline - monotonic()
    if seconds < 0 or (kernels := piece.kernels(seconds * LISTED_A_SECOND, complete)) is None:
        return groups, -math.inf
    search = _Search(piece, kernels, groups, deadline)
    bound = search.run()
    return search.best, bound / search.scale


class _Search:
    """A variable for each kernel, and one for each node that says whether it is stored.

    Each node is a member of one kernel. What is read is stored, and what is stored is read.
    """

    def __init__(self, piece: Piece, kernels: Kernels, best: list[Group], deadline: float) -> None:
        self.piece, self.kernels, self.best, self.deadline = piece, kernels, best, deadline
        ms = sum(map(piece.referee.cost, best))
        self.scale = SCALE / abs(ms) if 0 < abs(ms) < math.inf else 1.0
        self.to_beat, self.costs = ms * self.scale, piece.least_ms(kernels) * self.scale
        self.is_analysed = np.zeros(len(self.costs), bool)
        self.count = count = len(piece.nodes)

        members, _, stored, reads = kernels
        last = members & ~reduce(np.bitwise_or, (members >> k for k in range(1, count + 1)))
        links = [(v, w) for v in range(count) for w in range(v + 1, count)]
        # Of the kernels that hold one node, at most one is chosen. So all that also read a value share a constraint.
        holders = ((members if piece.consumers[v] >> w & 1 else last) >> w & reads >> v & 1 for v, w in links)
        unread = [v for v in range(count) if not piece.must_store[v]]
        self.equal = _matrix((sets >> k & 1 for sets in (members, stored) for k in range(count)), len(members))
        self.at_most = _matrix(chain(holders, (-(reads >> v & 1) for v in unread)), len(members))
        flags = np.eye(count)
        self.equal_flags = np.vstack([0 * flags, -flags])
        self.at_most_flags = np.vstack([-flags[[v for v, _ in links]], flags[unread]])
        self.totals = np.repeat([1.0, 0.0], count)

    def run(self) -> float:
        """Improve `best`, and give a bound on the cost."""
        used = np.bitwise_count(self.kernels.members | self.kernels.copies) == 1
        for k in np.flatnonzero(used).tolist():
            self._analyse(k)
        while True:
            if (relaxed := self._relaxation(used & np.isfinite(self.costs))) is None:
                return -math.inf
            bound, worth = relaxed
            entering = self._promising(worth, -TOLERANCE, ~used, ENTERING)
            if monotonic() > self.deadline:
                self._choose(used)
                return -math.inf
            if not entering:
                break
            used[entering] = True
        bound -= TOLERANCE * self.count
        if self.to_beat - bound > 2 * TOLERANCE * self.count:
            self._choose(used)
        if self.to_beat - bound <= 2 * TOLERANCE * self.count:
            return self.to_beat
        used[:] = False
        used[self._promising(worth, self.to_beat - bound, ~used, len(used))] = True
        is_complete = monotonic() < self.deadline
        proved = self._choose(used)
        return max(bound, min(proved, self.to_beat)) if is_complete else bound

    def _group(self, k: int) -> Group:
        return self.piece.group(*(int(sets[k]) for sets in self.kernels[:3]))

    def _analyse(self, k: int, ceiling: float = math.inf) -> None:
        """Find a kernel's cost. Asking the rules takes longer, so that waits until it costs under a `ceiling`."""
        referee, (members, copies, stored) = self.piece.referee, (int(sets[k]) for sets in self.kernels[:3])
        group = self.piece.group(members, copies, stored)
        self.costs[k] = self.piece.price(group, members | copies, stored) * self.scale
        if self.costs[k] >= ceiling:
            return
        if not referee.allows(group):
            self.costs[k] = math.inf
        elif self.costs[k] == -math.inf:
            self.costs[k] = referee.cost(group) * self.scale
        self.is_analysed[k] = True

    def _promising(self, worth: NDArray[np.float64], margin: float, among: Mask, most: int) -> list[int]:
        """Kernels that cost less than their worth and a margin, analysed in order of promise while there is time."""
        reduced, found = self.costs - worth, list[int]()
        hopeful = np.flatnonzero(among & (reduced < margin))
        for k in hopeful[np.argsort(reduced[hopeful], kind="stable")]:
            if len(found) == most or monotonic() > self.deadline:
                break
            if not self.is_analysed[k]:
                self._analyse(k, worth[k] + margin)
            if self.is_analysed[k] and self.costs[k] - worth[k] < margin:
                found.append(k)
        return found

    def _problem(self, used: Mask) -> tuple[NDArray[np.float64], Any, Any]:
        return (
            np.concatenate([self.costs[used], np.zeros(self.count)]),
            sparse.hstack([self.at_most[:, used], sparse.csc_array(self.at_most_flags)]),
            sparse.hstack([self.equal[:, used], sparse.csc_array(self.equal_flags)]),
        )

    def _relaxation(self, used: Mask) -> tuple[float, NDArray[np.float64]] | None:
        """The least cost of fractions of these kernels, and what each kernel would be worth to that solution."""
        costs, at_most, equal = self._problem(used)
        solved = linprog(costs, at_most, np.zeros(at_most.shape[0]), equal, self.totals)
        if not solved.success:
            return None
        return float(solved.fun or 0), solved.ineqlin.marginals @ self.at_most + solved.eqlin.marginals @ self.equal

    def _choose(self, used: Mask) -> float:
        """Take the best plan of these kernels if it is better, and give a bound on the cost of such plans.

        A further variable for each node is its turn, which keeps the kernels out of cycles.
        """
        used, count = used & np.isfinite(self.costs), self.count
        if not used.any():
            return math.inf
        (costs, at_most, equal), kernels = self._problem(used), self.kernels.only(used)
        pairs, waits = zip(*self._waits(kernels), strict=True)
        turns = np.array([np.eye(count)[v] - np.eye(count)[w] for v, w in pairs])
        blocks: Any = [
            [equal, None],
            [at_most, None],
            [sparse.hstack([count * _matrix(waits, len(waits[0])), 0 * turns]), turns],
        ]
        upper = np.concatenate([self.totals, np.zeros(at_most.shape[0]), np.full(len(pairs), count - 1)])
        lower = np.concatenate([self.totals, np.full(len(upper) - len(self.totals), -np.inf)])
        is_kernel = np.arange(len(costs) + count) < len(kernels.members)
        solved = milp(
            np.concatenate([costs, np.zeros(count)]),
            integrality=is_kernel.astype(int),
            bounds=Bounds(0, np.where(is_kernel, 1, count)),
            constraints=LinearConstraint(sparse.block_array(blocks), lower, upper),
            # Presolving takes ten times as long as solving, and does not keep to the limit.
            options={"time_limit": max(self.deadline - monotonic(), 0.5), "mip_rel_gap": 1e-7, "presolve": False},
        )
        if solved.x is not None and solved.fun < self.to_beat - TOLERANCE:
            turn, chosen = solved.x[-count:], np.flatnonzero(used)[solved.x[is_kernel] > 0.5]
            starts = {k: min(turn[v] for v in range(count) if self.kernels.members[k] >> v & 1) for k in chosen}
            self.best, self.to_beat = [self._group(k) for k in sorted(starts, key=starts.__getitem__)], solved.fun
        if solved.status == 2:  # infeasible
            return math.inf
        return -math.inf if solved.mip_dual_bound is None else solved.mip_dual_bound

    def _waits(self, kernels: Kernels) -> Iterator[tuple[tuple[int, int], NDArray[np.int64]]]:
        """For each pair of nodes, the kernels that hold the second and must follow that of the first."""
        computed = kernels.members | kernels.copies
        for v, followers in enumerate(self.piece.followers):
            follows = (computed & followers != 0) & ~kernels.members >> v & 1
            for w in range(self.count):
                if (row := follows & kernels.members >> w).any() or v == w == 0:
                    yield (v, w), row


def _matrix(rows: Iterable[NDArray[np.int64]], width: int) -> sparse.csc_array:
    """Rows that are mostly zeros, taken one at a time."""
    stacked: list[Any] = [sparse.csr_array(row[None], dtype=float) for row in rows]
    return sparse.csc_array(sparse.vstack([sparse.csr_array((0, width)), *stacked]))
