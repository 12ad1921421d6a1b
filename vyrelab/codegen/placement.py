"""Where and when a kernel can compute one operation, given where its result is wanted.

Nothing here knows a node or a value by name. A long graph repeats a few operations, so each answer is found once.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Literal, NamedTuple

from vyrelab.codegen.blocks import DEEPEST_INNER, can_stream, tiles_pay
from vyrelab.codegen.demands import Census, Demand, Demands, Loaded, census_of, shared
from vyrelab.codegen.halos import Pair, farthest, grid_of, shifts_of
from vyrelab.codegen.unrolling import can_unroll, unrolled
from vyrelab.ir.array_op import ArrayOp
from vyrelab.ir.index import axis
from vyrelab.ir.types import BOOL, F32, U32

ROW_END = -1  # after the last sweep, once a row
INNER = 3  # the sweep of an inner product's left operand. The outer one has 1 and 2.
KernelKind = Literal["map", "reduce", "matmul", "scan", "scatter"]


class Obstacle(NamedTuple):
    """Why `value` cannot be computed inside the kernel."""

    kind: Literal["gathered", "other_row", "layout", "domain", "size"]
    value: str
    facts: str


Misplaced = Callable[[str], Obstacle]  # given the name of the operation's result


class Frame(NamedTuple):
    """The loop of a kernel, and as much of what it already holds as bears on an earlier operation.

    `anchor` is the reduction whose rows the kernel follows, if any, and `size` the points that it visits.
    """

    kind: KernelKind
    anchor: ArrayOp | None
    size: int
    has_rows: bool = False
    has_scans: bool = False
    has_inner_product: bool = False

    def home(self, op: ArrayOp) -> Demand | None:
        """Where the kernel can store an elementwise result, touching each element once."""
        if self.anchor is None:
            return Demand(axis("k", self.size), 0) if op.size == self.size else None
        if op.size == self.anchor.row_count and self.anchor.kind != "scan":
            return Demand(axis("row", op.size), ROW_END)
        return Demand(self.anchor.layout, 0) if op.size == self.size and self.kind == "reduce" else None


class Placement(NamedTuple):
    """Where an operation is computed, and what it then loads from each of its buffers."""

    demands: Demands
    census: Census
    loads: tuple[tuple[str, Loaded], ...]
    depth: int  # of the divisions in those loads' indices
    work: int  # for each point
    unrolled: ArrayOp | None  # what a short reduction is computed as, if it has no place as one
    radius: Pair | None  # how far off it is needed, if it is kept in tiles


@lru_cache(maxsize=1 << 12)
def kernel_kind(op: ArrayOp) -> KernelKind:
    """The kind of kernel that computes `op`. A product is an ordinary reduction unless tiles pay."""
    is_tiled = op.is_product and op.dtype != BOOL and not op.checks and tiles_pay(*op.product_shape)
    return "matmul" if is_tiled else op.kind


@lru_cache(maxsize=1 << 12)
def operand_demand(op: ArrayOp, position: int, demand: Demand) -> Demand:
    """Where an operand is needed. A reduction's `demand` is its own layout, in the sweep that accumulates it."""
    # A tiled product loads its two operands at different points, so each gets a sweep of its own.
    later = position if kernel_kind(op) == "matmul" else 0
    return Demand(op.operands[position].index.substitute(i=demand.index), demand.sweep + later)


@lru_cache(maxsize=1 << 12)
def place(frame: Frame, op: ArrayOp, wanted: Demands, is_stored: bool) -> Placement | Misplaced:
    if census_of(wanted).gathered:
        return lambda name: Obstacle("gathered", name, f"{name} is read at positions that depend on data")
    demands, instead = _demands(frame, op, wanted, is_stored), None
    may_unroll = can_unroll(op) and (frame.has_rows or frame.has_scans or frame.kind == "scatter")
    if callable(demands) and may_unroll and not callable(inside := _of_map(frame, unrolled(op), wanted, is_stored)):
        demands, op = inside, (instead := unrolled(op))
    if callable(demands):
        return demands
    radius = _radius(op, wanted) if frame.kind == "map" and op.size == frame.size else None
    demands = shared(frozenset({Demand(axis("k", frame.size), 0)}) if radius else demands)
    loads = []
    for position, operand in enumerate(op.operands):
        if operand.buffer is not None:
            needed = shared(frozenset(operand_demand(op, position, demand) for demand in demands))
            loads.append((operand.buffer, Loaded(operand.count, operand.dtype.size, needed)))
    depth = max((census_of(load.demands).depth for _, load in loads), default=0)
    work = 0 if kernel_kind(op) == "matmul" else op.work  # a product's block accounts for it
    return Placement(demands, census_of(demands), tuple(loads), depth, work, instead, radius)


def _demands(frame: Frame, op: ArrayOp, wanted: Demands, is_stored: bool) -> Demands | Misplaced:
    if op.kind == "map":
        return _of_map(frame, op, wanted, is_stored)
    if frame.anchor is None:  # a scatter's
        if op.kind == "scatter" and not wanted:
            return frozenset({Demand(axis("k", frame.size), 0)})
        return lambda name: Obstacle(
            "other_row", name, f"other threads may write the elements of {name} that are needed"
        )
    is_feeding = frame.kind == "matmul" and frame.has_rows and not is_stored
    if is_feeding and (fed := _feeding(frame.anchor, op, wanted, frame.has_inner_product)):
        return frozenset({fed})
    demands = _of_row(frame, frame.anchor, op, wanted)
    return _of_map(frame, op, wanted, is_stored) if op.kind == "scan" and not callable(demands) else demands


def _of_map(frame: Frame, op: ArrayOp, wanted: Demands, is_stored: bool) -> Demands | Misplaced:
    if not is_stored:
        return wanted
    if (home := frame.home(op)) is None:
        visited = f"{frame.size:,} points" + (f" for {frame.anchor.row_count:,} results" if frame.anchor else "")
        facts = f"must be stored, {op.size:,} elements, by a kernel over {visited}"
        return lambda name: Obstacle("domain", name, f"{name} {facts}")
    reusable = home.sweep != ROW_END and any(demand.index == home.index for demand in wanted)
    return wanted if reusable else wanted | {home}


def _feeding(product: ArrayOp, op: ArrayOp, wanted: Demands, has_inner: bool) -> Demand | None:
    """Where a product can compute a reduction of its left operand's rows, or another product that makes them."""
    _, height, width, depth = product.product_shape
    is_plain = op.kind == "reduce" and not op.may_fail and op.dtype == op.term_type == product.dtype == F32
    if not (is_plain and can_stream(width, depth)):
        return None
    row = axis("row", product.row_count) // width
    if kernel_kind(op) == "matmul":
        _, rows, columns, _ = op.product_shape
        is_left = wanted == {Demand(row * depth + axis("k", depth), 1)} and (rows % height, columns) == (0, depth)
        fits = op.row_count * width == product.size and op.row_length <= DEEPEST_INNER and not has_inner
        return Demand(op.layout, INNER) if is_left and fits else None
    is_own = wanted <= {Demand(row, 1), Demand(row, ROW_END)} and op.row_length == depth
    return Demand(op.layout.substitute(row=row), 1) if is_own and op.size * width == product.size else None


def _of_row(frame: Frame, anchor: ArrayOp, op: ArrayOp, wanted: Demands) -> Demands | Misplaced:
    alone = kernel_kind(op) == "matmul" or frame.kind != "reduce"
    if (alone and (frame.has_rows or op != anchor)) or (op.layout, op.size) != (anchor.layout, anchor.size):
        runs = [f"{each.name} along axes {list(each.axes)} of {list(each.shape)}" for each in (op, anchor)]
        is_second = alone and runs[0] == runs[1]
        both = "the tiles of two products" if is_second else f"both the {runs[0]} and the {runs[1]}"
        return lambda name: Obstacle("layout", name, f"one kernel cannot take {both}")
    own_row = {op.layout if op.kind == "scan" else axis("row", op.row_count)}
    if elsewhere := {demand.index for demand in wanted} - own_row:
        facts = f"[{min(elsewhere)}], which other threads finish"
        return lambda name: Obstacle("other_row", name, f"the threads of one row need {name}{facts}")
    return frozenset({Demand(op.layout, 1 + max([0, *(demand.sweep for demand in wanted)]))})


def _radius(op: ArrayOp, wanted: Demands) -> Pair | None:
    """How far off a value is needed, if it is better kept in tiles than computed again: at three neighbours or more."""
    if len(wanted) <= 2 or not (grid := grid_of(op.shape)) or op.dtype.size > U32.size:
        return None
    found = [shifts_of(demand.index, grid) or () for demand in wanted]
    is_stencil = all(found) and len({shifts[0] for shifts in found}) > 2
    return farthest(shift for shifts in found for shift in shifts) if is_stencil else None
