"""Whether array operations can share a kernel, and what it would read, write and compute.

The analysis runs backwards, from the results. Each value is *demanded* at some indices, written in terms of the
kernel's "row" and of "k", the position along it (a kernel with no reduction has only "k"). An elementwise producer can
be computed wherever it is demanded; a reduction only in the threads that hold its row. Adding an earlier node costs
the same however large the group is, which keeps planning linear.
"""

from __future__ import annotations

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from vyrelab.codegen.blocks import (
    DEEPEST_INNER,
    Block,
    can_stream,
    choose_block,
    choose_streamed_block,
    slots,
    tiles_pay,
)
from vyrelab.codegen.demands import Demand, Loaded, census_of, runs_across, straddling
from vyrelab.codegen.halos import Halo, Pair, farthest, grid_of, shifts_of
from vyrelab.codegen.tiles import Plane, Tile, choose_plane, choose_tile
from vyrelab.codegen.unrolling import can_unroll, unrolled
from vyrelab.ir.array_op import ASSIGN, LAST, ArrayOp, is_operand_name
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import DIGIT, Index, Term, axis, never_equal
from vyrelab.ir.operators import ATOMICS, WORD
from vyrelab.ir.types import BOOL, F32, LANES, U32, DType

ROW_END = -1  # after the last sweep, once a row
INNER = 3  # the sweep of an inner product's left operand. The outer one has 1 and 2.
MAX_INSTANCES = 1024
MAX_INDEX_DEPTH = 8
MOVING_WORK = 8  # for each point, of a sum that follows a provisional value
STRADDLING_WORK = 4  # for each point, of a load that takes twice its share of the cache's bandwidth
EXCHANGE_WORK = 4  # for each point, of a value that passes between the threads of a tile
LONGEST_PLANE = 48  # operations and loads, of which the code has four copies
LONGEST_STENCIL = 80  # operations after its earliest step, likewise
LONG_ROW_KERNEL = 64  # operations. NVIDIA's driver has miscompiled four copies of 201.
FEW_STRADDLING = 2  # loads: with so few, the rows of a plane have little to share
LEAST_SLICED_PLANE = 1 << 20  # points. Fewer would leave a GPU idle at 16 a thread.
KernelKind = Literal["map", "reduce", "matmul", "scan", "scatter"]


_UNREAD = Loaded(0, 0, frozenset())


class Obstacle(NamedTuple):
    """Why `value` cannot be computed inside the kernel."""

    kind: Literal["gathered", "other_row", "layout", "domain", "size"]
    value: str
    facts: str


def kernel_kind(op: ArrayOp) -> KernelKind:
    """The kind of kernel that computes `op`. A product is an ordinary reduction unless tiles pay."""
    is_tiled = op.is_product and op.dtype != BOOL and not op.checks and tiles_pay(*op.product_shape)
    return "matmul" if is_tiled else op.kind


def scatter_method(op: ArrayOp) -> Literal["store", "atomic", "winner", "lists"]:
    """How the points of a scatter that share a target are kept from each other. See scatter.py."""
    if op.reducer in (ASSIGN, LAST):
        return "store" if op.reducer == ASSIGN else "winner"
    return "atomic" if op.dtype in WORD and op.reducer in ATOMICS else "lists"


def may_overwrite(target: Index, read: Index) -> bool:
    """Whether one point of a scatter might write at `target` what another loads at `read`."""
    return any(map(is_operand_name, target.axes)) or not (read == target or never_equal(read, target))


def result_of(node: Node) -> str:
    return next(iter(node.outputs.values()))


def operation(node: Node) -> ArrayOp:
    assert node.op is not None
    return node.op


def product_last(nodes: Sequence[Node]) -> Sequence[Node]:
    """The nodes in an order in which no reduction comes after the last product, unless one needs it."""
    reductions = [node for node in nodes if operation(node).kind != "map"]
    product = next((node for node in reversed(reductions) if kernel_kind(operation(node)) == "matmul"), None)
    if product is None or product is reductions[-1]:
        return nodes
    following = {result_of(product)}
    for node in nodes:
        if not following.isdisjoint(node.inputs.values()):
            if operation(node).kind != "map":
                return nodes
            following.add(result_of(node))
    return sorted(nodes, key=lambda node: result_of(node) in following)


def operand_demand(op: ArrayOp, position: int, demand: Demand) -> Demand:
    """Where an operand is needed. A reduction's `demand` is its own layout, in the sweep that accumulates it."""
    (moved,) = _operand_demands(op, position, frozenset({demand}))
    return moved


def _operand_demands(op: ArrayOp, position: int, demands: frozenset[Demand]) -> frozenset[Demand]:
    # A tiled product loads its two operands at different points, so each gets a sweep of its own.
    later = position if kernel_kind(op) == "matmul" else 0
    return _composed(op.operands[position].index, later, demands)


# Few distinct sets of demands occur, so whatever is asked of one is cached.
@lru_cache(maxsize=1 << 12)
def _composed(index: Index, later: int, demands: frozenset[Demand]) -> frozenset[Demand]:
    return frozenset(Demand(index.substitute(i=each.index), each.sweep + later) for each in demands)


def _radius(op: ArrayOp, wanted: frozenset[Demand]) -> Pair | None:
    """How far off a value is needed, if it is better kept in tiles than computed again: at three neighbours or more."""
    if not (grid := grid_of(op.shape)) or op.dtype.size > U32.size:
        return None
    found = [shifts_of(demand.index, grid) or () for demand in wanted]
    is_stencil = all(found) and len({shifts[0] for shifts in found}) > 2
    return farthest(shift for shifts in found for shift in shifts) if is_stencil else None


@dataclass(eq=False)  # never changed, but a frozen one is slow to make, and planning makes many
class Footprint:
    """What one kernel of array operations reads, stores and computes.

    `anchor` is the reduction whose rows the kernel follows, if any, and `size` the points that it visits.
    """

    kind: KernelKind
    anchor: ArrayOp | None
    size: int
    threads: int
    reads: Mapping[str, Loaded] = field(default_factory=dict)
    stored: tuple[int, ...] = ()  # the bytes of each result
    instances: int = 0  # copies of an operation in the code of one point
    work_if_resident: int = 0
    work_if_swept: int = 0
    rows: tuple[tuple[Node, int], ...] = ()  # its reductions, and the sweep of each
    sweeps: int = 0
    has_last_sweep: bool = False  # whether something that varies along the row needs the last reduction
    latest: frozenset[Demand] = frozenset()  # where the node that was added last is computed
    scatter: Node | None = None  # it takes the place of an anchor, and its points are those of an elementwise kernel
    checks: bool = False  # whether it can report a fault
    term_types: frozenset[DType] = frozenset()  # of its reductions
    scans: tuple[DType, ...] = ()  # the type of each running total
    latest_op: ArrayOp | None = None  # what that node is computed as
    halo: Halo | None = None
    stored_rows: int = 0  # how many of its reductions are results
    routines: int = 0  # see ArrayOp.routines
    moments: Any = None  # see moments.py

    @property
    def reductions(self) -> int:
        return len(self.rows)

    def reductions_in(self, sweep: int) -> list[Node]:
        return [node for node, own in self.rows if own == sweep]

    @property
    def is_streamed(self) -> bool:
        """Whether it is a product that also takes the reductions, or the product, behind its left operand."""
        return self.kind == "matmul" and len(self.rows) > 1

    @property
    def inner_depth(self) -> int:
        return sum(operation(node).row_length for node in self.reductions_in(INNER))

    @property
    def passes(self) -> int:
        """The sweeps that reduce, once any have been made one."""
        return self.sweeps - bool(self.moments)

    @staticmethod
    def frame_of(nodes: Sequence[Node], threads: int) -> Footprint:
        """The empty footprint to add `nodes` to, last first."""
        if scatter := next((node for node in reversed(nodes) if node.updated), None):
            return Footprint("scatter", None, operation(scatter).size, threads, scatter=scatter)
        anchor = next((op for op in map(operation, reversed(nodes)) if op.kind != "map"), None)
        kind: KernelKind = "map" if anchor is None else "matmul" if kernel_kind(anchor) == "matmul" else "reduce"
        return Footprint(kind, anchor, (anchor or operation(nodes[-1])).size, threads)

    @staticmethod
    def of(nodes: Sequence[Node], stored: Container[str], threads: int) -> Footprint | Obstacle:
        nodes = product_last(nodes)
        return Footprint.frame_of(nodes, threads).preceded_by_all(nodes, stored)

    def preceded_by_all(self, nodes: Sequence[Node], stored: Container[str]) -> Footprint | Obstacle:
        footprint = self
        for node in reversed(nodes):
            extended = footprint.preceded_by(node, result_of(node) in stored)
            if isinstance(extended, Obstacle):
                return extended
            footprint = extended
        return footprint

    def preceded_by(self, node: Node, is_stored: bool) -> Footprint | Obstacle:
        op, name, reads = operation(node), result_of(node), dict(self.reads)
        _, _, wanted, reach = reads.pop(name, _UNREAD)
        if census_of(wanted).gathered:
            return Obstacle("gathered", name, f"{name} is read at positions that depend on data")
        placed = self._place(node, op, wanted, is_stored)
        if isinstance(placed, Obstacle) and can_unroll(op) and (self.rows or self.scans or self.scatter):
            inside = self._place(node, unrolled(op), wanted, is_stored)
            op, placed = (op, placed) if isinstance(inside, Obstacle) else (unrolled(op), inside)
        if isinstance(placed, Obstacle):
            return placed
        halo, work = self.halo, 0 if kernel_kind(op) == "matmul" else op.work  # a product's block accounts for it
        if self.kind == "map" and len(wanted) > 2 and op.size == self.size and (radius := _radius(op, wanted)):
            grid, placed = grid_of(op.shape), frozenset({Demand(axis("k", self.size), 0)})
            assert grid is not None
            if halo and halo.grid != grid:
                return Obstacle("layout", name, f"{name} and {halo.staged[0]} are stencils over different shapes")
            if halo and self.instances > LONGEST_STENCIL:
                return Obstacle("size", name, f"a stencil of over {LONGEST_STENCIL} operations is slow to compile")
            halo, reach = halo or Halo(grid, self.threads), (reach[0] + radius[0], reach[1] + radius[1])
            halo = halo._replace(staged=(*halo.staged, name), reach=farthest([halo.reach, reach]))
            work += EXCHANGE_WORK
            if not halo.fits:
                return Obstacle("size", name, f"a halo of {max(halo.reach)} would take too much of each tile")
        if halo and (self.checks or op.may_fail):
            return Obstacle("layout", name, "checks would be made on the spoilt halos of its tiles")
        instances = self.instances + len(placed) * (1 if op is node.op else operation(node).row_length)
        for position, operand in enumerate(op.operands):
            if operand.buffer is not None:
                source = node.inputs[operand.buffer]
                demands = _operand_demands(op, position, placed)
                if self.instances and census_of(demands).depth > MAX_INDEX_DEPTH:
                    return Obstacle("size", name, f"its index would nest more than {MAX_INDEX_DEPTH} divisions deep")
                known = reads.get(source, _UNREAD)
                demands = demands | known.demands if known.demands else demands
                far = farthest([reach, known.reach]) if halo else reach
                reads[source] = Loaded(operand.count, operand.dtype.size, demands, far)
        if instances > MAX_INSTANCES:
            return Obstacle("size", name, f"the kernel would hold more than {MAX_INSTANCES:,} operations")
        is_row, is_scan, census = op.kind == "reduce", op.kind == "scan", census_of(placed)
        written = (op.size if op.target else op.result_count) * op.dtype.size
        sweep = next(iter(placed)).sweep if is_row else 0
        return Footprint(
            self.kind,
            self.anchor,
            self.size,
            self.threads,
            reads,
            (*self.stored, written) if is_stored or op.target else self.stored,
            instances,
            self.work_if_resident + work * self._points(census.distinct),
            self.work_if_swept + work * self._points(census.every),
            (*self.rows, (node, sweep)) if is_row else self.rows,
            max(self.sweeps, sweep, is_scan),
            self.has_last_sweep or (is_row and any(demand.sweep == 0 for demand in wanted)),
            placed,
            self.scatter,
            self.checks or op.may_fail,
            self.term_types | {op.term_type} if is_row or is_scan else self.term_types,
            (*self.scans, op.term_type) if is_scan else self.scans,
            op,
            halo,
            self.stored_rows + (is_row and is_stored),
            self.routines + op.routines * (instances - self.instances),
        )

    def home(self, op: ArrayOp) -> Demand | None:
        """Where the kernel can store an elementwise result, touching each element once."""
        if self.anchor is None:
            return Demand(axis("k", self.size), 0) if op.size == self.size else None
        if op.size == self.anchor.row_count and self.anchor.kind != "scan":
            return Demand(axis("row", op.size), ROW_END)
        return Demand(self.anchor.layout, 0) if op.size == self.size and self.kind == "reduce" else None

    def _place(
        self, node: Node, op: ArrayOp, wanted: frozenset[Demand], is_stored: bool
    ) -> frozenset[Demand] | Obstacle:
        """Where and when an operation is computed."""
        name = result_of(node)
        if self.scatter and (op.kind != "map" or name == self.scatter.updated):
            return self._place_scatter(self.scatter, node, wanted)
        if op.kind == "map":
            return self._place_map(op, name, wanted, is_stored)
        if self.kind == "matmul" and self.rows and not is_stored and (fed := self._place_feeding(op, wanted)):
            return frozenset({fed})
        placed = self._place_row(op, name, wanted)
        return (
            self._place_map(op, name, wanted, is_stored)
            if op.kind == "scan" and not isinstance(placed, Obstacle)
            else placed
        )

    def _place_map(
        self, op: ArrayOp, name: str, wanted: frozenset[Demand], is_stored: bool
    ) -> frozenset[Demand] | Obstacle:
        if not is_stored:
            return wanted
        if (home := self.home(op)) is None:
            visited = f"{self.size:,} points" + (f" for {self.anchor.row_count:,} results" if self.anchor else "")
            return Obstacle("domain", name, f"{name} must be stored, {op.size:,} elements, by a kernel over {visited}")
        reusable = home.sweep != ROW_END and any(demand.index == home.index for demand in wanted)
        return wanted if reusable else wanted | {home}

    def _place_scatter(self, scatter: Node, node: Node, wanted: frozenset[Demand]) -> frozenset[Demand] | Obstacle:
        name = result_of(node)
        if node is not scatter and name == scatter.updated:
            return Obstacle("other_row", name, f"{scatter.name} updates {name} in place, so it must be whole in memory")
        if node is not scatter:
            facts = f"one kernel cannot take both the {operation(node).name} and the scatter {scatter.name}"
            return Obstacle("layout", name, facts)
        if wanted:
            return Obstacle("other_row", name, f"other threads may write the elements of {name} that are needed")
        return frozenset({Demand(axis("k", self.size), 0)})

    def _place_feeding(self, op: ArrayOp, wanted: frozenset[Demand]) -> Demand | None:
        """Where a product can compute a reduction of its left operand's rows, or another product that makes them."""
        anchor = self.anchor
        assert anchor is not None
        _, height, width, depth = anchor.product_shape
        is_plain = op.kind == "reduce" and not op.may_fail and op.dtype == op.term_type == anchor.dtype == F32
        if not (is_plain and can_stream(width, depth)):
            return None
        row = axis("row", anchor.row_count) // width
        if kernel_kind(op) == "matmul":
            _, rows, columns, _ = op.product_shape
            is_left = wanted == {Demand(row * depth + axis("k", depth), 1)} and (rows % height, columns) == (0, depth)
            fits = op.row_count * width == anchor.size and op.row_length <= DEEPEST_INNER and not self.inner_depth
            return Demand(op.layout, INNER) if is_left and fits else None
        is_own = wanted <= {Demand(row, 1), Demand(row, ROW_END)} and op.row_length == depth
        return Demand(op.layout.substitute(row=row), 1) if is_own and op.size * width == anchor.size else None

    def _place_row(self, op: ArrayOp, name: str, wanted: frozenset[Demand]) -> frozenset[Demand] | Obstacle:
        anchor = self.anchor
        assert anchor is not None
        alone = kernel_kind(op) == "matmul" or self.kind != "reduce"
        if (alone and (self.reductions or op is not anchor)) or (op.layout, op.size) != (anchor.layout, anchor.size):
            runs = [f"{each.name} along axes {list(each.axes)} of {list(each.shape)}" for each in (op, anchor)]
            is_second = alone and runs[0] == runs[1]
            both = "the tiles of two products" if is_second else f"both the {runs[0]} and the {runs[1]}"
            return Obstacle("layout", name, f"one kernel cannot take {both}")
        own_row = {op.layout if op.kind == "scan" else axis("row", op.row_count)}
        if elsewhere := {demand.index for demand in wanted} - own_row:
            facts = f"the threads of one row need {name}[{min(elsewhere)}], which other threads finish"
            return Obstacle("other_row", name, facts)
        return frozenset({Demand(op.layout, 1 + max([0, *(demand.sweep for demand in wanted)]))})

    def _points(self, counts: tuple[int, int], reuse: int = 0) -> int:
        """How many times the kernel computes what is demanded. A product uses each operand `reuse` times."""
        along, per_row = counts
        if self.anchor is None:
            return (along + per_row) * self.size
        if self.kind == "matmul" and not reuse:
            reuse = min(self.block.height, self.block.width) if self.block.slices == 1 else LANES
        return along * self.size // (reuse or 1) + per_row * self.anchor.row_count

    def sweep_of(self, demand: Demand) -> int:
        """The sweep that meets a demand. What does not need the last reduction joins the sweep that makes it."""
        if demand.sweep == 0 and self.anchor and not self.has_last_sweep:
            return 1
        return min(demand.sweep, self.passes) if self.moments and self.kind == "reduce" else demand.sweep

    def runs_along(self, sweep: int) -> bool:
        """Whether most of the memory that one sweep reads runs along the rows."""
        demands = (
            (read.elements, each) for read in self.reads.values() for each in read.demands if each.sweep == sweep
        )
        return sum(elements * (1 if runs_across(each.index) < 0 else -1) for elements, each in demands) >= 0

    @cached_property
    def reads_what_it_replaces(self) -> bool:
        """Whether a scatter needs its old array beside the new one, rather than in its place."""
        if self.scatter is None or (old := self.reads.get(self.scatter.updated or "")) is None:
            return False
        op = operation(self.scatter)
        assert op.target is not None
        target = op.target.index.substitute(i=axis("k", self.size))
        return op.reducer != ASSIGN or any(may_overwrite(target, demand.index) for demand in old.demands)

    @cached_property
    def _scatter_scratch(self) -> list[int]:
        """The bytes of each buffer that a scatter needs for itself."""
        if self.scatter is None:
            return []
        op = operation(self.scatter)
        sizes = [op.result_count * U32.size, op.size * U32.size, op.size * op.dtype.size]
        return sizes[: {"winner": 1, "lists": 3}.get(scatter_method(op), 0)]

    @property
    def workgroup_bytes(self) -> int:
        """The workgroup memory in which threads swap edges, or combine their totals."""
        if not self.tile:
            return math.prod(self.halo.tile) * U32.size if self.halo else 0
        # The dispatches of a split kernel may use each other's arrays.
        tiles = [tile for tile in (self.tile, *[self.tile.of_parts] * self.is_split) if tile.along > 1]
        totals = max((tile.total_slots for tile in tiles), default=0)
        prefixes = max((LANES * tile.scan_slots * tile.across for tile in tiles), default=0)
        return sum(each.register.size * (totals + prefixes * (each in self.scans)) for each in self.term_types)

    @cached_property
    def by_column(self) -> bool:
        """Whether most of the memory that is read runs across the rows rather than along them.

        Where nothing streams, as among all pairs of points, threads of different rows share each load along them.
        """
        anchor, streamed = self.anchor, [read for read in self.reads.values() if read.streams]
        largest = max([max(self.stored, default=0) // U32.size, *(read.elements for read in streamed)])
        is_square = anchor and anchor.row_count >= 1024 and 2 * largest <= self.size and not self.scans
        if anchor and is_square and not any(read.has_distant_rows(anchor.row_length) for read in streamed):
            return True
        leanings = [read.elements * census_of(read.demands).across for read in self.reads.values()]
        # By column, both kinds of operand load whole vectors, but what is stored along the rows does not.
        return sum(leanings) > 0 or (max(leanings, default=0) >= self.size and not self._stores_points)

    @property
    def _stores_points(self) -> bool:
        """Whether some result has a byte or more for each point, and not just a value for each long row."""
        return max(self.stored, default=0) >= self.size

    @cached_property
    def tile(self) -> Tile | None:
        if (anchor := self.anchor) is None or self.kind != "reduce" or not self.size:
            return None
        # A thread takes the three coordinates of a point, so that what they share is computed once.
        kept = [extent for k, extent in enumerate(anchor.shape) if k not in anchor.axes and extent > 1]
        lanes, rows, length = 3 if kept[-1:] == [3] else LANES, anchor.row_count, anchor.row_length
        tile = choose_tile(rows, length, self.by_column, self.threads, lanes, self._stores_points)
        tile = tile.in_fewest_steps() if self.instances > LONG_ROW_KERNEL else tile
        return tile.for_scanning() if self.scans else tile

    @property
    def workgroup_size(self) -> int:
        """The threads that it has. `threads` is the most that were asked for, which a product ignores."""
        if self.kind == "matmul" and self.size:
            return self.block.threads
        return self.tile.threads if self.tile else self.threads

    @cached_property
    def block(self) -> Block:
        assert self.anchor is not None
        if self.is_streamed:
            return choose_streamed_block(*self.anchor.product_shape, self.inner_depth)
        return choose_block(*self.anchor.product_shape, self.anchor.dtype.size)

    @cached_property
    def plane(self) -> Plane | None:
        """The matrices in which an elementwise kernel goes, if it reads a large array transposed, or slices of one."""
        if self.kind != "map" or self.instances + self.loads > LONGEST_PLANE:
            return None
        large = [each.index for read in self.reads.values() if 2 * read.elements >= self.size for each in read.demands]
        digits = [(k, term) for index in large for k, term in index.terms if self._splits_points(term)]
        turned = sorted({digit for k, digit in digits if abs(k) == 1}, key=lambda each: (-each.divisor, each.extent))
        sliced = sorted({digit for k, digit in digits if abs(k) > 1}, key=lambda each: (each.divisor, each.extent))
        is_sliced = self.size >= LEAST_SLICED_PLANE and self._straddling > FEW_STRADDLING
        for digit in turned + sliced if is_sliced else turned:
            if digit.divisor % LANES and self.stores_packed:  # which would take atomics
                continue
            if plane := choose_plane(digit.extent, digit.divisor, self.threads, transposed=digit in turned):
                return plane
        return None

    def _splits_points(self, term: Term) -> bool:
        """Whether a term is a point's row in one of the equal matrices that the points make."""
        is_digit = term.name == DIGIT and term.inner == axis("k", self.size)
        return is_digit and not self.size % (term.divisor * term.extent)

    @cached_property
    def _straddling(self) -> int:
        """How many of an elementwise kernel's loads of large arrays cannot be of whole vectors."""
        large = (read for read in self.reads.values() if 2 * read.elements >= self.size)
        return sum(straddling(read.demands, read.elements) for read in large) if self.kind == "map" else 0

    @property
    def stores_packed(self) -> bool:
        return any(nbytes < U32.size * self.size for nbytes in self.stored)

    @property
    def is_split(self) -> bool:
        return self.tile is not None and self.tile.splits > 1

    @property
    def _product_parts(self) -> int:
        """The partial results of a product whose depth is split."""
        return (
            self.block.splits * self.anchor.row_count
            if self.anchor and self.kind == "matmul" and self.block.splits > 1
            else 0
        )

    @property
    def dispatches(self) -> int:
        if not self.size:
            return 0
        if self._scatter_scratch or self._product_parts:
            return 2
        return (1 + bool(self.rows)) * self.passes + self.has_last_sweep + 2 * len(self.scans) if self.is_split else 1

    @property
    def bindings(self) -> int:
        """The most storage buffers that one dispatch may bind, with a split reduction's partial and final results."""
        in_one_sweep = self.reductions - self.sweeps + 1
        in_one_sweep += 2 - len(self.moments.followers) if self.moments else 0  # whose parts share a buffer
        scratch = self.reductions - self.stored_rows + in_one_sweep + len(self.scans) if self.is_split else 0
        scratch += bool(self._product_parts)
        return len(self.reads) + len(self.stored) + scratch + len(self._scatter_scratch) + self.checks

    @property
    def bytes(self) -> int:
        """Memory traffic, given a cache that serves neighbours within a sweep and nothing between sweeps."""
        moved, passes = sum(self.stored) + 2 * sum(self._scatter_scratch), 1 + self.is_split * len(self.scans)
        moved += 2 * self._product_parts * U32.size
        for read in self.reads.values():
            for demands in self._by_sweep(read.demands) if self._rereads else [read.demands]:
                elements = min(read.elements, self._points(census_of(demands).distinct, reuse=1))
                moved += passes * elements * read.element_bytes
        if self.anchor and self.tile and self.is_split:
            moved += 2 * self.reductions * self.tile.rows * self.tile.splits * self.anchor.dtype.size
        return moved

    def _by_sweep(self, demands: frozenset[Demand]) -> list[frozenset[Demand]]:
        sweeps = set(map(self.sweep_of, demands))
        return [frozenset(demand for demand in demands if self.sweep_of(demand) == sweep) for sweep in sweeps]

    @property
    def loads(self) -> int:
        return sum(len(read.demands) for read in self.reads.values())

    @property
    def work(self) -> int:
        """Roughly, instructions. Recomputed values and the loads that feed them count each time."""
        loading = sum(self._loading(read.demands) for read in self.reads.values())
        products = (
            slots(self.block, *self.anchor.product_shape, self.inner_depth)
            if self.anchor and self.kind == "matmul"
            else 0
        )
        if self.halo:
            return (loading + self.work_if_resident) * self.halo.points // self.size
        loading += STRADDLING_WORK * self.size * self._straddling
        if self.tile and (self.tile.rows if self.tile.by_column else self.tile.length) % LANES:
            loading *= 3  # element by element
        if self.moments and self.tile:
            loading += MOVING_WORK * self.size * len(self.moments.followers)
        return loading + products + (self.work_if_swept if self._rereads else self.work_if_resident)

    def _loading(self, demands: frozenset[Demand]) -> int:
        """The work of one array's loads. Those that are the same for every row serve all of a thread's rows."""
        work = self._points(census_of(demands).load_work)
        if not self.tile or self.tile.lanes == 1:
            return work
        shared = self._points(census_of(frozenset(each for each in demands if "row" not in each.index.axes)).load_work)
        return work - shared + shared // self.tile.lanes

    @cached_property
    def _rereads(self) -> bool:
        return self.tile is not None and not self.tile.resident
