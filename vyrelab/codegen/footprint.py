"""Whether array operations can share a kernel, and what it would read, write and compute.

The analysis runs backwards, from the results. Each value is *demanded* at some indices, written in terms of the
kernel's "row" and of "k", the position along it (a kernel with no reduction has only "k"). An elementwise producer can
be computed wherever it is demanded; a reduction only in the threads that hold its row. Adding an earlier node costs
the same however large the group is, which keeps planning linear.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from vyrelab.codegen.tiles import MATMUL_EDGE, SCAN_CHUNK, THREADS, Tile, choose_tile
from vyrelab.ir.array_op import ArrayOp, Operand
from vyrelab.ir.graph import Node
from vyrelab.ir.index import Index, axis
from vyrelab.ir.types import ELEMENT_BYTES

ROW_END = -1  # after the last sweep, once a row
MAX_INSTANCES = 4096
MAX_INDEX_DEPTH = 8


class Demand(NamedTuple):
    """A kernel sweeps along its rows once for each level of reductions. Sweeps count down, to 0."""

    index: Index
    sweep: int

    @property
    def gathered(self) -> bool:
        return any(name not in ("row", "k") for name in self.index.axes)


class Read(NamedTuple):
    elements: int
    demands: frozenset[Demand]


class Obstacle(NamedTuple):
    """Why `value` cannot be computed inside the kernel."""

    kind: Literal["gathered", "other_row", "layout", "domain", "size"]
    value: str
    facts: str


def result_of(node: Node) -> str:
    return next(iter(node.outputs.values()))


def operation(node: Node) -> ArrayOp:
    assert node.op is not None
    return node.op


def operand_demand(op: ArrayOp, position: int, demand: Demand) -> Demand:
    """Where an operand is needed. A reduction's `demand` is its own layout, in the sweep that accumulates it."""
    index = _composed(op.operands[position], demand.index)
    return Demand(index, demand.sweep + position if op.kind == "matmul" else demand.sweep)


@lru_cache(maxsize=1 << 14)
def _composed(operand: Operand, index: Index) -> Index:
    return operand.index.substitute(i=index)


@dataclass(frozen=True)
class Footprint:
    """`anchor` is the reduction whose rows the kernel follows, if any, and `size` the points that it visits."""

    anchor: ArrayOp | None
    size: int
    threads: int
    reads: Mapping[str, Read] = field(default_factory=dict)
    stored: tuple[tuple[str, int], ...] = ()
    instances: int = 0  # copies of an operation in the code of one point
    work_if_resident: int = 0
    work_if_swept: int = 0
    reductions: int = 0
    sweeps: int = 0
    has_last_sweep: bool = False  # whether something that varies along the row needs the last reduction
    latest: frozenset[Demand] = frozenset()  # where the node that was added last is computed

    @staticmethod
    def frame_of(nodes: Sequence[Node], threads: int) -> Footprint:
        """The empty footprint to add `nodes` to, last first."""
        anchor = next((op for op in map(operation, reversed(nodes)) if op.kind != "map"), None)
        threads = THREADS if anchor and anchor.kind == "matmul" else threads  # its tile has one shape
        return Footprint(anchor, (anchor or operation(nodes[-1])).size, threads)

    @staticmethod
    def of(nodes: Sequence[Node], stored: Container[str], threads: int) -> Footprint | Obstacle:
        footprint = Footprint.frame_of(nodes, threads)
        for node in reversed(nodes):
            extended = footprint.preceded_by(node, result_of(node) in stored)
            if isinstance(extended, Obstacle):
                return extended
            footprint = extended
        return footprint

    def preceded_by(self, node: Node, is_stored: bool) -> Footprint | Obstacle:
        op, name, reads = operation(node), result_of(node), dict(self.reads)
        wanted = reads.pop(name).demands if name in reads else frozenset()
        if any(demand.gathered for demand in wanted):
            return Obstacle("gathered", name, f"{name} is read at positions that depend on data")
        placed = self._place_map(op, name, wanted, is_stored) if op.kind == "map" else self._place_row(op, name, wanted)
        if isinstance(placed, Obstacle):
            return placed
        instances = self.instances + len(placed)
        for position, operand in enumerate(op.operands):
            if operand.buffer is not None:
                source = node.inputs[operand.buffer]
                demands = frozenset(operand_demand(op, position, demand) for demand in placed)
                if any(demand.index.depth > MAX_INDEX_DEPTH for demand in demands) and self.instances:
                    return Obstacle("size", name, f"its index would nest more than {MAX_INDEX_DEPTH} divisions deep")
                reads[source] = Read(operand.count, demands | reads[source].demands if source in reads else demands)
        if instances > MAX_INSTANCES:
            return Obstacle("size", name, f"the kernel would hold more than {MAX_INSTANCES:,} operations")
        is_row = op.kind != "map"
        return Footprint(
            self.anchor,
            self.size,
            self.threads,
            reads,
            self.stored + ((name, op.result_count),) * is_stored,
            instances,
            self.work_if_resident + op.work * sum(map(self._points, {demand.index for demand in placed})),
            self.work_if_swept + op.work * sum(self._points(demand.index) for demand in placed),
            self.reductions + is_row,
            max(self.sweeps, *(demand.sweep for demand in placed)) if is_row else self.sweeps,
            self.has_last_sweep or (is_row and any(demand.sweep == 0 for demand in wanted)),
            placed,
        )

    def home(self, op: ArrayOp) -> Demand | None:
        """Where the kernel can store an elementwise result, touching each element once."""
        if self.anchor is None:
            return Demand(axis("k", self.size), 0) if op.size == self.size else None
        if op.size == self.anchor.row_count and self.anchor.kind != "scan":
            return Demand(axis("row", op.size), ROW_END)
        return Demand(self.anchor.layout, 0) if op.size == self.size and self.anchor.kind == "reduce" else None

    def _place_map(
        self, op: ArrayOp, name: str, wanted: frozenset[Demand], is_stored: bool
    ) -> frozenset[Demand] | Obstacle:
        if not is_stored:
            return wanted
        if (home := self.home(op)) is None:
            visited = f"{self.size:,} points" + (f" in {self.anchor.row_count:,} rows" if self.anchor else "")
            return Obstacle("domain", name, f"{name} must be stored, {op.size:,} elements, by a kernel over {visited}")
        reusable = home.sweep != ROW_END and any(demand.index == home.index for demand in wanted)
        return wanted if reusable else wanted | {home}

    def _place_row(self, op: ArrayOp, name: str, wanted: frozenset[Demand]) -> frozenset[Demand] | Obstacle:
        anchor = self.anchor
        assert anchor is not None
        alone = op.kind != "reduce" or anchor.kind != "reduce"
        if (alone and (self.reductions or op is not anchor)) or (op.layout, op.size) != (anchor.layout, anchor.size):
            runs = [f"{each.name} over {each.row_count:,} rows at {each.layout}" for each in (op, anchor)]
            return Obstacle("layout", name, f"the kernel cannot follow both {runs[0]} and {runs[1]}")
        for demand in sorted(wanted):
            if op.kind == "scan" or demand.index != axis("row", op.row_count):
                facts = f"the threads of one row need {name}[{demand.index}], which other threads finish"
                return Obstacle("other_row", name, facts)
        return frozenset({Demand(op.layout, 1 + max([0, *(demand.sweep for demand in wanted)]))})

    def _points(self, index: Index) -> int:
        """How many times the kernel computes something that it demands at `index`."""
        if self.anchor is None:
            return self.size
        if "k" not in index.axes:
            return self.anchor.row_count
        return self.size // MATMUL_EDGE if self.anchor.kind == "matmul" else self.size

    def sweep_of(self, demand: Demand) -> int:
        """What does not need the last reduction joins the sweep that makes it."""
        return 1 if demand.sweep == 0 and self.anchor and not self.has_last_sweep else demand.sweep

    @cached_property
    def by_column(self) -> bool:
        """Whether most of the memory that is read runs across the rows rather than along them."""
        reads = self.reads.values()
        return sum(read.elements * _runs_across(demand.index) for read in reads for demand in read.demands) > 0

    @cached_property
    def tile(self) -> Tile | None:
        if self.anchor is None or self.anchor.kind != "reduce" or not self.size:
            return None
        return choose_tile(self.anchor.row_count, self.anchor.row_length, self.by_column, self.threads)

    @property
    def is_split(self) -> bool:
        return self.tile is not None and self.tile.splits > 1

    @property
    def scan_lengths(self) -> list[int]:
        """A row's length, then the number of chunk totals at each level above it."""
        lengths = [self.anchor.row_length] if self.anchor and self.anchor.kind == "scan" else []
        while lengths and lengths[-1] > SCAN_CHUNK:
            lengths.append(-(-lengths[-1] // SCAN_CHUNK))
        return lengths

    @property
    def dispatches(self) -> int:
        if not self.size:
            return 0
        return 2 * self.sweeps + self.has_last_sweep if self.is_split else max(1, 2 * len(self.scan_lengths) - 1)

    @property
    def bindings(self) -> int:
        """An upper bound for any one dispatch: a split reduction has partial and final results in memory."""
        checks = any(demand.gathered for read in self.reads.values() for demand in read.demands)
        scratch = 2 * self.reductions if self.is_split else len(self.scan_lengths) > 1
        return len(self.reads) + len(self.stored) + scratch + checks

    @property
    def bytes(self) -> int:
        """Memory traffic, given a cache that serves neighbours within a sweep and nothing between sweeps."""
        elements = sum(count for _, count in self.stored)
        for read in self.reads.values():
            by_sweep: dict[int, set[Index]] = {}
            for demand in read.demands:
                by_sweep.setdefault(self.sweep_of(demand) if self._rereads else 0, set()).add(demand.index)
            for indices in by_sweep.values():
                points = self.size * len(indices) if self.anchor is None else sum(map(self._span, indices))
                elements += min(read.elements, points) * (2 if len(self.scan_lengths) > 1 else 1)
        if self.tile and self.is_split:
            elements += 2 * self.reductions * self.tile.rows * self.tile.splits
        return elements * ELEMENT_BYTES

    @property
    def loads(self) -> int:
        return sum(len(read.demands) for read in self.reads.values())

    @property
    def work(self) -> int:
        """Roughly, instructions. Recomputed values and the loads that feed them count each time."""
        indices = [demand.index for read in self.reads.values() for demand in read.demands]
        loading = sum(self._points(index) * (2 + 2 * index.depth) for index in indices)
        products = self.size if self.anchor and self.anchor.kind == "matmul" else 0
        return loading + products + (self.work_if_swept if self._rereads else self.work_if_resident)

    @property
    def _rereads(self) -> bool:
        return self.tile is not None and not self.tile.resident

    def _span(self, index: Index) -> int:
        return self.size if "k" in index.axes or self.anchor is None else self.anchor.row_count


@lru_cache(maxsize=1 << 12)
def _runs_across(index: Index) -> int:
    """1 if neighbouring rows are neighbours in memory, -1 if neighbours along a row are, else 0."""

    def is_unit_step(name: str) -> bool:
        return abs(index.evaluate(lambda term: int(term.name == name)) - index.evaluate(lambda _: 0)) == 1

    return 0 if "k" not in index.axes else -1 if is_unit_step("k") else int(is_unit_step("row"))
