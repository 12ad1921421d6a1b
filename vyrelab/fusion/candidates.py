"""Every kernel that some nodes of a graph could form, as sets of bits, and the least that each could cost."""

import math
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyrelab.codegen.blocks import DEEPEST_INNER, can_stream, choose_block, slots
from vyrelab.codegen.footprint import frame_of, operation, result_of
from vyrelab.codegen.placement import kernel_kind
from vyrelab.codegen.unrolling import can_unroll
from vyrelab.fusion.array_group import ArrayGroup
from vyrelab.fusion.cost import Roofline
from vyrelab.fusion.groups import Group
from vyrelab.fusion.legality import pair_rejection
from vyrelab.fusion.recomputation import can_recompute
from vyrelab.fusion.referee import Referee
from vyrelab.fusion.rules import fits_one_dispatch, fusion_off, one_domain, vyre_pair
from vyrelab.ir.array_op import ArrayOp, Operand

MOST_NODES = 63  # a bit for each
MOST_KERNELS = 1 << 21
Sets = NDArray[np.int64]


class Kernels(NamedTuple):
    """For each kernel, sets of a piece's nodes. It also computes the `copies`, which are `members` of others."""

    members: Sets
    copies: Sets
    stored: Sets
    reads: Sets

    def only(self, chosen: NDArray[np.intp] | NDArray[np.bool_]) -> "Kernels":
        return Kernels(*(each[chosen] for each in self))


class Piece:
    """Nodes that are planned together, of which the `needed` must be stored for the rest. Node k is bit k."""

    def __init__(self, referee: Referee, positions: Iterable[int], needed: Collection[str]) -> None:
        self.referee, self.graph, self.options = referee, referee.graph, referee.options
        self.positions = sorted(positions)
        self.nodes = [self.graph.nodes[position] for position in self.positions]
        self._bit = {position: 1 << k for k, position in enumerate(self.positions)}
        flow = self.graph.flow
        made = [name for node in self.nodes for name in node.outputs.values()]
        self._kept = {name for name in made if name in needed or flow.named[name].lifetime != "invocation"}
        self._readers = {name: self._set(flow.consumers[name]) for node in self.nodes for name in node.inputs.values()}
        self.consumers = [
            self._set(position for name in node.outputs.values() for position in flow.consumers[name])
            for node in self.nodes
        ]
        self.must_store = [
            not consumers or not self._kept.isdisjoint(node.outputs.values())
            for node, consumers in zip(self.nodes, self.consumers, strict=True)
        ]
        later = [(a, b) for a, b in flow.early_readers if a in self._bit]
        self.followers = [
            consumers | self._set(b for a, b in later if a == position)
            for position, consumers in zip(self.positions, self.consumers, strict=True)
        ]
        self._is_one_loop = one_domain in self.options.rules and all(node.op for node in self.nodes)
        self._prices: dict[tuple[int, int], float] = {}

    def kernels(self, most: float, complete: bool) -> Kernels | None:
        """All that are not plainly refused, unless there are more than `most`. Nodes are decided last first.

        Unless `complete`, it leaves out the many that store a value only so that another stored one can be recomputed.
        """
        rules, flow = self.options.rules, self.graph.flow
        # `shared` members are not stored, though others need them, and others could recompute the `offered` ones too.
        # Nothing in the kernel may lead to the `outside`. The next row is what it reads from beyond the piece, and the
        # last the nodes whose loop it cannot have.
        members, copies, stored, reads, shared, offered, outside, _, _ = table = np.zeros((9, 1), np.int64)
        everything = (1 << len(self.nodes)) - 1
        for k in reversed(range(len(self.nodes))):
            bit, computed, consumers = 1 << k, members | copies, self.consumers[k]
            may_copy = self.options.method == "greedy" and can_recompute(self.graph, self.positions[k])
            given = (name for name in self.nodes[k].inputs.values() if flow.producers.get(name) not in self._bit)
            own_inputs = sum({1 << flow.value_ids[name] % MOST_NODES for name in given})
            is_used, leads_out = computed & consumers != 0, outside & self.followers[k] != 0
            is_wanted = self.must_store[k] | (consumers & ~(members & ~shared) != 0)
            may_be_wanted = is_wanted | (consumers & offered != 0)
            offers = ((complete and may_copy) & ((consumers & ~(members & ~shared & ~offered)) != 0)) * bit
            fits = computed & self._clashes[k] == 0
            joins, is_before = fits & ~leads_out, leads_out | (members & self.followers[k] != 0)
            stays = joins & is_used & (not self.must_store[k]) & (may_copy | ~is_wanted)
            if_member, if_stored = self._unfit_loops[k]
            options = (
                (np.ones_like(fits), (0, 0, 0, is_used * bit, 0, 0, is_before * bit, 0, bit)),  # left out
                (joins & may_be_wanted, (bit, 0, bit, 0, 0, offers, 0, own_inputs, if_member | if_stored)),
                (stays, (bit, 0, 0, 0, is_wanted * bit, offers, 0, own_inputs, if_member)),
                (fits & is_used & is_wanted & may_copy, (0, bit, 0, 0, 0, 0, bit, own_inputs, bit)),
            )
            grown = [[(row | bits)[where] for row, bits in zip(table, added, strict=True)] for where, added in options]
            table = np.concatenate(grown, axis=1)
            may_run = table[-1] != everything
            if fits_one_dispatch in rules:
                may_run &= np.bitwise_count(table[[2, 3, 7]]).sum(0) <= self.options.limits.storage_buffers
            table = table[:, may_run | (np.bitwise_count(table[0]) <= 1)]
            if table.shape[1] > min(most, MOST_KERNELS):
                return None
            members, copies, stored, reads, shared, offered, outside, _, _ = table
        found = Kernels(members, copies, stored, reads)
        found = found.only(self._is_connected(members | copies))
        return found.only(np.argsort(np.bitwise_count(found.copies), kind="stable"))

    def group(self, members: int, copies: int, stored: int) -> Group:
        inside = self.positions_in(members)
        plain = self.referee.group(inside)
        made = [self.graph.nodes[position] for position in self.positions_in(stored)]
        values = (name for node in made for name in node.outputs.values() if node.op or name in plain._stored)
        return plain._storing(values, frozenset(self.positions_in(copies)))

    def positions_in(self, bits: int) -> list[int]:
        return [position for position, bit in self._bit.items() if bits & bit]

    def least_ms(self, kernels: Kernels) -> NDArray[np.float64]:
        """No more than each kernel costs. Of a cost model that is not a Roofline, nothing is known."""
        rates, flow, computed = self.options.cost, self.graph.flow, kernels.members | kernels.copies
        if type(rates) is not Roofline:
            return np.full(len(computed), -np.inf)
        if not (self._is_one_loop and all(operation(node).size for node in self.nodes)):
            return np.zeros(len(computed))
        moved, work = np.zeros(len(computed)), np.zeros(len(computed))
        for name, readers in self._whole_readers.items():
            own = self._bit.get(flow.producers.get(name, -1), 0)
            moved += ((computed & readers != 0) & (computed & own == 0)) * float(flow.named[name].nbytes)
        ops = [operation(node) for node in self.nodes]
        may_stream = any(kernel_kind(op) == "matmul" and can_stream(*op.product_shape[2:]) for op in ops)
        for k, op in enumerate(ops):
            moved += (kernels.stored >> k & 1) * float((op.size if op.target else op.result_count) * op.dtype.size)
            if kernel_kind(op) == "matmul" and not may_stream:
                block = choose_block(*op.product_shape, op.dtype.size)
                work += (computed >> k & 1) * float(slots(block, *op.product_shape, 0))
        return np.maximum(moved / rates.gb_per_s, work / rates.giga_ops_per_s) / 1e6 + rates.dispatch_ms

    def price(self, group: Group, computed: int, stored: int) -> float:
        """What a kernel costs if the rules allow it, or -inf if that is slow to find, as for merged programs."""
        if (known := self._prices.get((computed, stored))) is not None:
            return known
        if not isinstance(group._inner, ArrayGroup):
            return -math.inf
        ms = math.inf if self.referee.flaw(group) else self.referee.cost(group)
        # To a Roofline, copies and members are alike, except in whether a scatter's array has other readers.
        if type(self.options.cost) is Roofline and not group._inner.footprint.scatter:
            self._prices[computed, stored] = ms
        return ms

    def _set(self, positions: Iterable[int]) -> int:
        return sum({self._bit.get(position, 0) for position in positions})

    @cached_property
    def _whole_readers(self) -> dict[str, int]:
        """For each value, the nodes that load all of it, in whichever kernel they are."""
        found = dict.fromkeys(self._readers, 0)
        for k, node in reversed(list(enumerate(self.nodes))):
            op = operation(node)
            if op.kind != "map" or found.get(result_of(node), 0) == self.consumers[k]:
                for operand in op.operands:
                    if operand.buffer and _covers(op, operand):
                        found[node.inputs[operand.buffer]] |= 1 << k
        return found

    @cached_property
    def _clashes(self) -> list[int]:
        """For each node, the later ones that can never be in its kernel."""
        clashes, rules = [0] * len(self.nodes), self.options.rules
        forbidden = {frozenset(pair) for pair in self.options.forbid}
        for (j, a), (k, b) in combinations(enumerate(self.nodes), 2):
            is_barred = fusion_off in rules or frozenset({self.positions[j], self.positions[k]}) in forbidden
            if is_barred or a.loop or b.loop or (self._is_one_loop and _differ(operation(a), operation(b))):
                clashes[j] |= 1 << k
        return clashes

    @cached_property
    def _unfit_loops(self) -> list[tuple[int, int]]:
        """For each node, those whose loop a kernel cannot have if it holds that node, and if it stores it.

        A kernel has the loop of one of its reductions or scatters, or else that of its last node.
        """
        if not self._is_one_loop:
            return [(0, 0)] * len(self.nodes)
        ops = [operation(node) for node in self.nodes]
        frames = [frame_of([node])[0] for node in self.nodes]
        maps = sum(1 << k for k, op in enumerate(ops) if op.kind == "map")
        return [
            (maps & (1 << k) - 1, sum(1 << j for j, frame in enumerate(frames) if frame.home(op) is None))
            if op.kind == "map"
            else (maps, 0)
            for k, op in enumerate(ops)
        ]

    def _is_connected(self, sets: Sets) -> NDArray[np.bool_]:
        """Whether each hangs together, by edges and by values that two of its nodes read."""
        links = [consumers | 1 << k for k, consumers in enumerate(self.consumers)] + list(self._readers.values())
        if vyre_pair in self.options.rules:
            nodes, values = self.graph.nodes, self.graph.values
            inner = (edge for edge in self.graph.edges if edge.producer in self._bit and edge.consumer in self._bit)
            legal = (e for e in inner if not pair_rejection(self.graph, nodes[e[0]], nodes[e[1]], values[e[2]].name))
            links = [self._set(edge[:2]) for edge in legal]
        distinct, back = np.unique(sets, return_inverse=True)
        reached, before = distinct & -distinct, np.zeros_like(distinct)
        while (reached != before).any():
            before = reached
            for link in [*links, *reversed(links)]:
                reached = reached | (reached & link != 0) * link & distinct
        return ((reached == distinct) & (distinct != 0))[back]


def _covers(op: ArrayOp, operand: Operand) -> bool:
    return min(op.size, math.prod(term.extent for _, term in operand.index.terms)) >= operand.count


def _differ(a: ArrayOp, b: ArrayOp) -> bool:
    """Whether two operations need loops of their own."""
    if any(op.kind in ("map", "scatter") or can_unroll(op) for op in (a, b)):
        return False
    if products := [op for op in (a, b) if kernel_kind(op) == "matmul"]:
        # One may feed a product that streams, and that product may be a third node.
        return not any(op.product_shape[3] <= DEEPEST_INNER or can_stream(*op.product_shape[2:]) for op in products)
    return (a.layout, a.size) != (b.layout, b.size)
