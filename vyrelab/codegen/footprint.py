"""Whether array operations can share a kernel, and what it would read, write and compute.

The analysis runs backwards, from the results. Each value is *demanded* at some indices, written in terms of the
kernel's "row" and of "k", the position along it (a kernel with no reduction has only "k"). An elementwise producer can
be computed wherever it is demanded; a reduction only in the threads that hold its row. Adding an earlier node costs
the same however large the group is, which keeps planning linear.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal

from vyrelab.codegen.blocks import (
    ProductBlock,
    choose_block,
    choose_streamed_block,
    slots,
)
from vyrelab.codegen.demands import Demand, Demands, Loaded, census_of, for_every_row, runs_across, straddling, united
from vyrelab.codegen.halos import Halo, Pair, farthest, grid_of
from vyrelab.codegen.placement import INNER, Frame, Misplaced, Obstacle, Placement, kernel_kind, place
from vyrelab.codegen.tiles import Plane, Tile, choose_plane, choose_tile
from vyrelab.ir.array_op import ASSIGN, LAST, ArrayOp, is_operand_name
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import DIGIT, Index, Term, axis, never_equal
from vyrelab.ir.operators import ATOMICS, WORD
from vyrelab.ir.types import LANES, U32, DType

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

_UNREAD = Loaded(0, 0, frozenset())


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


def frame_of(nodes: Sequence[Node]) -> tuple[Frame, Node | None]:
    """The loop of a kernel of these nodes, and the scatter, if it is one's."""
    anchor = None
    for node in reversed(nodes):
        if (op := operation(node)).kind == "scatter":
            return Frame("scatter", None, op.size), node
        if anchor is None and op.kind != "map":
            anchor = op
    if anchor is None:
        return Frame("map", None, operation(nodes[-1]).size), None
    return Frame("matmul" if kernel_kind(anchor) == "matmul" else "reduce", anchor, anchor.size), None


@dataclass(eq=False)
class Footprint:
    """What one kernel of array operations reads, stores and computes."""

    frame: Frame
    scatter: Node | None  # it takes the place of an anchor, and its points are those of an elementwise kernel
    threads: int
    reads: dict[str, Loaded] = field(default_factory=dict)
    stored: tuple[int, ...] = ()  # the bytes of each result
    instances: int = 0  # copies of an operation in the code of one point
    work_if_resident: int = 0
    work_if_swept: int = 0
    rows: tuple[tuple[Node, int], ...] = ()  # its reductions, and the sweep of each
    sweeps: int = 0
    has_last_sweep: bool = False  # whether something that varies along the row needs the last reduction
    checks: bool = False  # whether it can report a fault
    term_types: frozenset[DType] = frozenset()  # of its reductions
    scans: tuple[DType, ...] = ()  # the type of each running total
    halo: Halo | None = None
    stored_rows: int = 0  # how many of its reductions are results
    routines: int = 0  # see ArrayOp.routines
    reuse: int = 1  # the points that one computation of a product's operand serves
    moments: Any = None  # see moments.py

    def __post_init__(self) -> None:
        self.kind, self.anchor, self.size = self.frame[:3]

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
    def depends_on_order(self) -> bool:
        """Whether it matters where a sibling stands, as for a stencil's length or the work of a streamed product."""
        return self.halo is not None or self.is_streamed

    @property
    def inner_depth(self) -> int:
        return sum(operation(node).row_length for node in self.reductions_in(INNER))

    @property
    def passes(self) -> int:
        """The sweeps that reduce, once any have been made one."""
        return self.sweeps - bool(self.moments)

    @staticmethod
    def of(nodes: Sequence[Node], stored: Container[str], threads: int) -> Footprint | Obstacle:
        nodes = product_last(nodes)
        return Footprint(*frame_of(nodes), threads)._prepend_all(nodes, stored)

    def preceded_by(self, nodes: Sequence[Node], stored: Container[str]) -> Footprint | Obstacle:
        """A footprint with these earlier nodes too."""
        copy = Footprint(*_FIELDS(self))  # without what has been worked out from them
        copy.reads, copy.moments = dict(self.reads), None
        return copy._prepend_all(nodes, stored)

    def _prepend_all(self, nodes: Sequence[Node], stored: Container[str]) -> Footprint | Obstacle:
        for node in reversed(nodes):
            if isinstance(placed := self.prepend(node, stored), Obstacle):
                return placed
        return self

    def prepend(self, node: Node, stored: Container[str]) -> Placement | Obstacle:
        """Add an earlier node, before anything has been asked of the footprint. An obstacle leaves it spoilt."""
        op, name, reads = operation(node), result_of(node), self.reads
        _, _, wanted, reach = reads.pop(name, _UNREAD)
        placed = place(self.frame, op, wanted, is_stored := name in stored)
        if self.scatter and node is not self.scatter and (obstacle := _apart_from(self.scatter, node, wanted, placed)):
            return obstacle
        if callable(placed):
            return placed(name)
        demands, census, loads, depth, work, unrolled, radius = placed
        copies, op = (len(demands) * op.row_length, unrolled) if unrolled else (len(demands), op)
        if radius:
            reach, work = (reach[0] + radius[0], reach[1] + radius[1]), work + EXCHANGE_WORK
            if obstacle := self._stage(name, op, reach):
                return obstacle
        if self.halo and (self.checks or op.may_fail):
            return Obstacle("layout", name, "checks would be made on the spoilt halos of its tiles")
        if wanted and depth > MAX_INDEX_DEPTH:
            return Obstacle("size", name, f"its index would nest more than {MAX_INDEX_DEPTH} divisions deep")
        if self.instances + copies > MAX_INSTANCES:
            return Obstacle("size", name, f"the kernel would hold more than {MAX_INSTANCES:,} operations")
        for buffer, load in loads:
            if (source := node.inputs[buffer]) in reads or self.halo:
                known = reads.get(source, _UNREAD)
                far = farthest([reach, known.reach]) if self.halo else reach
                load = Loaded(load.elements, load.element_bytes, united(load.demands, known.demands), far)
            reads[source] = load
        self.work_if_resident += work * self._points(census.distinct, self.reuse)
        self.work_if_swept += work * self._points(census.every, self.reuse)
        self.instances += copies
        self.routines += op.routines * copies
        self.checks |= op.may_fail
        if is_stored or op.target:
            self.stored += ((op.size if op.target else op.result_count) * op.dtype.size,)
        if op.kind == "reduce":
            self._add_row(node, next(iter(demands)).sweep, wanted, is_stored)
        elif op.kind == "scan":
            self.frame, self.sweeps = self.frame._replace(has_scans=True), max(self.sweeps, 1)
            self.scans += (op.term_type,)
            self.term_types |= {op.term_type}
        return placed

    def _add_row(self, node: Node, sweep: int, wanted: Demands, is_stored: bool) -> None:
        self.rows += ((node, sweep),)
        self.sweeps = max(self.sweeps, sweep)
        self.has_last_sweep |= any(demand.sweep == 0 for demand in wanted)
        self.term_types |= {operation(node).term_type}
        self.stored_rows += is_stored
        kind, anchor, size, _, has_scans, has_inner = self.frame
        self.frame = Frame(kind, anchor, size, True, has_scans, has_inner or (kind == "matmul" and sweep == INNER))
        if kind == "matmul":
            self.reuse = _reuse_in(self.block)

    def _stage(self, name: str, op: ArrayOp, reach: Pair) -> Obstacle | None:
        """Keep a value in tiles, with a halo that has this reach."""
        grid, halo = grid_of(op.shape), self.halo
        assert grid is not None
        if halo and halo.grid != grid:
            return Obstacle("layout", name, f"{name} and {halo.staged[0]} are stencils over different shapes")
        if halo and self.instances > LONGEST_STENCIL:
            return Obstacle("size", name, f"a stencil of over {LONGEST_STENCIL} operations is slow to compile")
        halo = halo or Halo(grid, self.threads)
        halo = self.halo = halo._replace(staged=(*halo.staged, name), reach=farthest([halo.reach, reach]))
        if not halo.fits:
            return Obstacle("size", name, f"a halo of {max(halo.reach)} would take too much of each tile")
        return None

    def _points(self, counts: tuple[int, int], reuse: int) -> int:
        """How many times the kernel computes what is demanded, if each time serves `reuse` points along a row."""
        along, per_row = counts
        return along * self.size // reuse + per_row * (self.anchor.row_count if self.anchor else self.size)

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

    @property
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
        used = (self.tile, self.tile.of_parts) if self.is_split else (self.tile,)
        tiles = [tile for tile in used if tile.along > 1]
        totals = max((tile.total_slots for tile in tiles), default=0)
        prefixes = max((LANES * tile.scan_slots * tile.across for tile in tiles), default=0)
        return sum(each.register.size * (totals + prefixes * (each in self.scans)) for each in self.term_types)

    @property
    def _is_all_pairs(self) -> bool:
        """Whether nothing streams, as among all pairs of points. Threads of different rows then share each load."""
        if (anchor := self.anchor) is None or anchor.row_count < 1024 or self.scans:
            return False
        streamed = [read for read in self.reads.values() if census_of(read.demands).streams]
        largest = max([max(self.stored, default=0) // U32.size, *(read.elements for read in streamed)])
        return 2 * largest <= self.size and not any(read.has_distant_rows(anchor.row_length) for read in streamed)

    @property
    def _reads_by_column(self) -> bool:
        """Whether most of the memory that is read runs across the rows rather than along them."""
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
        by_column = (is_all_pairs := self._is_all_pairs) or self._reads_by_column
        tile = choose_tile(rows, length, by_column, self.threads, lanes, self._stores_points, is_all_pairs)
        tile = tile.in_fewest_steps() if self.instances > LONG_ROW_KERNEL else tile
        return tile.for_scanning() if self.scans else tile

    @property
    def workgroup_size(self) -> int:
        """The threads that it has. `threads` is the most that were asked for, which a product ignores."""
        if self.kind == "matmul" and self.size:
            return self.block.threads
        return self.tile.threads if self.tile else self.threads

    @property
    def block(self) -> ProductBlock:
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

    @property
    def _straddling(self) -> int:
        """How many of an elementwise kernel's loads of large arrays cannot be of whole vectors."""
        reads = self.reads.values() if self.kind == "map" else ()
        return sum(straddling(read.demands, read.elements) for read in reads if 2 * read.elements >= self.size)

    @property
    def stores_packed(self) -> bool:
        return any(nbytes < U32.size * self.size for nbytes in self.stored)

    @property
    def is_split(self) -> bool:
        return self.tile is not None and self.tile.splits > 1

    @property
    def _product_parts(self) -> int:
        """The partial results of a product whose depth is split."""
        if not self.anchor or self.kind != "matmul" or (splits := self.block.splits) == 1:
            return 0
        return splits * self.anchor.row_count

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
        is_split, rereads = self.is_split, self._rereads
        moved, passes = sum(self.stored) + 2 * sum(self._scatter_scratch), 1 + is_split * len(self.scans)
        moved += 2 * self._product_parts * U32.size
        for elements, element_bytes, every, _ in self.reads.values():
            for demands in self._by_sweep(every) if rereads else (every,):
                moved += passes * element_bytes * min(elements, self._points(census_of(demands).distinct, 1))
        if self.anchor and self.tile and is_split:
            moved += 2 * self.reductions * self.tile.rows * self.tile.splits * self.anchor.dtype.size
        return moved

    def _by_sweep(self, demands: Demands) -> list[Demands]:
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

    def _loading(self, demands: Demands) -> int:
        """The work of one array's loads. Those that are the same for every row serve all of a thread's rows."""
        work = self._points(census_of(demands).load_work, self.reuse)
        if not self.tile or self.tile.lanes == 1:
            return work
        shared = self._points(census_of(for_every_row(demands)).load_work, self.reuse)
        return work - shared + shared // self.tile.lanes

    @property
    def _rereads(self) -> bool:
        return self.tile is not None and not self.tile.resident


def _reuse_in(block: ProductBlock) -> int:
    return min(block.height, block.width) if block.slices == 1 else LANES


def _apart_from(scatter: Node, node: Node, wanted: Demands, placed: Placement | Misplaced) -> Obstacle | None:
    """Why another node cannot be in a scatter's kernel, if the scatter is the cause."""
    name, op = result_of(node), operation(node)
    if census_of(wanted).gathered:
        return None
    if name == scatter.updated:
        return Obstacle("other_row", name, f"{scatter.name} updates {name} in place, so it must be whole in memory")
    if op.kind != "map" and (callable(placed) or not placed.unrolled):
        return Obstacle("layout", name, f"one kernel cannot take both the {op.name} and the scatter {scatter.name}")
    return None


_FIELDS = attrgetter(*(each.name for each in fields(Footprint)))
