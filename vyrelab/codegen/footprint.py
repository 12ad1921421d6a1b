"""Whether array operations can share a kernel, and what it would read, write and compute.

The analysis runs backwards, from the results. Each value is *demanded* at some indices, written in terms of the
kernel's "row" and of "k", the position along it (a kernel with no reduction has only "k"). An elementwise producer can
be computed wherever it is demanded; a reduction only in the threads that hold its row. Adding an earlier node costs
the same however large the group is, which keeps planning linear.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from vyrelab.codegen.tiles import MATMUL_EDGE, SCAN_CHUNK, THREADS, Tile, choose_tile, tiles_pay
from vyrelab.ir.array_op import ASSIGN, LAST, ArrayOp, is_operand_name
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import Index, axis, ceil_div, never_equal
from vyrelab.ir.operators import ATOMICS, WORD
from vyrelab.ir.types import BOOL, LANES, U32, DType

ROW_END = -1  # after the last sweep, once a row
MAX_INSTANCES = 1024
MAX_INDEX_DEPTH = 8
KernelKind = Literal["map", "reduce", "matmul", "scan", "scatter"]


class Demand(NamedTuple):
    """Where and when a value is needed: at `index`, during `sweep`.

    A kernel sweeps along its rows once for each level of reductions. Sweeps count down, to 0.
    """

    index: Index  # type: ignore[assignment]  # hides tuple.index
    sweep: int

    @property
    def gathered(self) -> bool:
        return any(map(is_operand_name, self.index.axes))


class Loaded(NamedTuple):
    """What a kernel loads of one value in memory."""

    elements: int
    element_bytes: int
    demands: frozenset[Demand]


class Obstacle(NamedTuple):
    """Why `value` cannot be computed inside the kernel."""

    kind: Literal["gathered", "other_row", "layout", "domain", "size"]
    value: str
    facts: str


def kernel_kind(op: ArrayOp) -> KernelKind:
    """The kind of kernel that computes `op`. A product is an ordinary reduction unless tiles pay."""
    return (
        "matmul"
        if op.is_product and op.dtype != BOOL and not op.checks and tiles_pay(op.row_count, *op.shape[-3:])
        else op.kind
    )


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


class _Census(NamedTuple):
    """What a set of demands amounts to. Each count is a pair: indices that vary along the row, and the rest."""

    every: tuple[int, int]
    distinct: tuple[int, int]
    load_work: tuple[int, int]
    gathered: bool
    depth: int
    across: int


def _counted(indices: Iterable[Index], weight: Callable[[Index], int] = lambda _: 1) -> tuple[int, int]:
    weights = [("k" in index.axes, weight(index)) for index in indices]
    return sum(n for along, n in weights if along), sum(n for along, n in weights if not along)


@lru_cache(maxsize=1 << 12)
def _census(demands: frozenset[Demand]) -> _Census:
    indices = [demand.index for demand in demands]
    counts = _counted(indices), _counted(set(indices)), _counted(indices, lambda index: 2 + 2 * index.depth)
    depth = max((index.depth for index in indices), default=0)
    return _Census(*counts, any(demand.gathered for demand in demands), depth, sum(map(_runs_across, indices)))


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
    reductions: int = 0
    sweeps: int = 0
    has_last_sweep: bool = False  # whether something that varies along the row needs the last reduction
    latest: frozenset[Demand] = frozenset()  # where the node that was added last is computed
    scatter: Node | None = None  # it takes the place of an anchor, and its points are those of an elementwise kernel
    checks: bool = False  # whether it can report a fault
    term_types: frozenset[DType] = frozenset()  # of its reductions

    @staticmethod
    def frame_of(nodes: Sequence[Node], threads: int) -> Footprint:
        """The empty footprint to add `nodes` to, last first."""
        if scatter := next((node for node in reversed(nodes) if node.updated), None):
            return Footprint("scatter", None, operation(scatter).size, threads, scatter=scatter)
        anchor = next((op for op in map(operation, reversed(nodes)) if op.kind != "map"), None)
        kind = kernel_kind(anchor) if anchor else "map"
        threads = THREADS if kind == "matmul" else threads  # its tile has one shape
        return Footprint(kind, anchor, (anchor or operation(nodes[-1])).size, threads)

    @staticmethod
    def of(nodes: Sequence[Node], stored: Container[str], threads: int) -> Footprint | Obstacle:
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
        wanted = reads.pop(name).demands if name in reads else frozenset()
        if _census(wanted).gathered:
            return Obstacle("gathered", name, f"{name} is read at positions that depend on data")
        if self.scatter and (op.kind != "map" or name == self.scatter.updated):
            placed = self._place_scatter(self.scatter, node, wanted)
        else:
            placed = (
                self._place_map(op, name, wanted, is_stored) if op.kind == "map" else self._place_row(op, name, wanted)
            )
        if isinstance(placed, Obstacle):
            return placed
        instances = self.instances + len(placed)
        for position, operand in enumerate(op.operands):
            if operand.buffer is not None:
                source = node.inputs[operand.buffer]
                demands = _operand_demands(op, position, placed)
                if self.instances and _census(demands).depth > MAX_INDEX_DEPTH:
                    return Obstacle("size", name, f"its index would nest more than {MAX_INDEX_DEPTH} divisions deep")
                demands = demands | reads[source].demands if source in reads else demands
                reads[source] = Loaded(operand.count, operand.dtype.size, demands)
        if instances > MAX_INSTANCES:
            return Obstacle("size", name, f"the kernel would hold more than {MAX_INSTANCES:,} operations")
        is_row, census = op.kind in ("reduce", "scan"), _census(placed)
        written = (op.size if op.target else op.result_count) * op.dtype.size
        return Footprint(
            self.kind,
            self.anchor,
            self.size,
            self.threads,
            reads,
            (*self.stored, written) if is_stored or op.target else self.stored,
            instances,
            self.work_if_resident + op.work * self._points(census.distinct),
            self.work_if_swept + op.work * self._points(census.every),
            self.reductions + is_row,
            max(self.sweeps, *(demand.sweep for demand in placed)) if is_row else self.sweeps,
            self.has_last_sweep or (is_row and any(demand.sweep == 0 for demand in wanted)),
            placed,
            self.scatter,
            self.checks or op.may_fail,
            self.term_types | {op.term_type} if is_row else self.term_types,
        )

    def home(self, op: ArrayOp) -> Demand | None:
        """Where the kernel can store an elementwise result, touching each element once."""
        if self.anchor is None:
            return Demand(axis("k", self.size), 0) if op.size == self.size else None
        if op.size == self.anchor.row_count and self.kind != "scan":
            return Demand(axis("row", op.size), ROW_END)
        return Demand(self.anchor.layout, 0) if op.size == self.size and self.kind == "reduce" else None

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

    def _place_row(self, op: ArrayOp, name: str, wanted: frozenset[Demand]) -> frozenset[Demand] | Obstacle:
        anchor = self.anchor
        assert anchor is not None
        alone = kernel_kind(op) != "reduce" or self.kind != "reduce"
        if (alone and (self.reductions or op is not anchor)) or (op.layout, op.size) != (anchor.layout, anchor.size):
            runs = [f"{each.name} along axes {list(each.axes)} of {list(each.shape)}" for each in (op, anchor)]
            return Obstacle("layout", name, f"one kernel cannot take both the {runs[0]} and the {runs[1]}")
        own_row = set() if op.kind == "scan" else {axis("row", op.row_count)}
        if elsewhere := {demand.index for demand in wanted} - own_row:
            facts = f"the threads of one row need {name}[{min(elsewhere)}], which other threads finish"
            return Obstacle("other_row", name, facts)
        return frozenset({Demand(op.layout, 1 + max([0, *(demand.sweep for demand in wanted)]))})

    def _points(self, counts: tuple[int, int], reuse: int = MATMUL_EDGE) -> int:
        """How many times the kernel computes what is demanded. A matmul's tile uses each operand `reuse` times."""
        along, per_row = counts
        if self.anchor is None:
            return (along + per_row) * self.size
        return along * self.size // (reuse if self.kind == "matmul" else 1) + per_row * self.anchor.row_count

    def sweep_of(self, demand: Demand) -> int:
        """The sweep that meets a demand. What does not need the last reduction joins the sweep that makes it."""
        return 1 if demand.sweep == 0 and self.anchor and not self.has_last_sweep else demand.sweep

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
        """The workgroup memory in which the threads of a row combine their totals."""
        if (tile := self.tile) is None or tile.along == 1:
            return 0
        return sum(dtype.register.size for dtype in self.term_types) * tile.threads * (LANES if tile.by_column else 1)

    @cached_property
    def by_column(self) -> bool:
        """Whether most of the memory that is read runs across the rows rather than along them."""
        return sum(read.elements * _census(read.demands).across for read in self.reads.values()) > 0

    @cached_property
    def tile(self) -> Tile | None:
        if self.anchor is None or self.kind != "reduce" or not self.size:
            return None
        return choose_tile(self.anchor.row_count, self.anchor.row_length, self.by_column, self.threads)

    @property
    def is_split(self) -> bool:
        return self.tile is not None and self.tile.splits > 1

    @cached_property
    def scan_lengths(self) -> list[int]:
        """A row's length, then the number of chunk totals at each level above it."""
        lengths = [self.anchor.row_length] if self.anchor and self.kind == "scan" else []
        while lengths and lengths[-1] > SCAN_CHUNK:
            lengths.append(ceil_div(lengths[-1], SCAN_CHUNK))
        return lengths

    @property
    def dispatches(self) -> int:
        if not self.size:
            return 0
        if self._scatter_scratch:
            return 2
        return 2 * self.sweeps + self.has_last_sweep if self.is_split else max(1, 2 * len(self.scan_lengths) - 1)

    @property
    def bindings(self) -> int:
        """The most storage buffers that one dispatch may bind, with a split reduction's partial and final results."""
        in_one_sweep = self.reductions - self.sweeps + 1
        scratch = self.reductions + in_one_sweep if self.is_split else len(self.scan_lengths) > 1
        return len(self.reads) + len(self.stored) + scratch + len(self._scatter_scratch) + self.checks

    @property
    def bytes(self) -> int:
        """Memory traffic, given a cache that serves neighbours within a sweep and nothing between sweeps."""
        moved, passes = sum(self.stored) + 2 * sum(self._scatter_scratch), 2 if len(self.scan_lengths) > 1 else 1
        for read in self.reads.values():
            for demands in self._by_sweep(read.demands) if self._rereads else [read.demands]:
                elements = min(read.elements, self._points(_census(demands).distinct, reuse=1))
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
        loading = sum(self._points(_census(read.demands).load_work) for read in self.reads.values())
        products = self.size if self.kind == "matmul" else 0
        return loading + products + (self.work_if_swept if self._rereads else self.work_if_resident)

    @cached_property
    def _rereads(self) -> bool:
        return self.tile is not None and not self.tile.resident


@lru_cache(maxsize=1 << 12)
def _runs_across(index: Index) -> int:
    """1 if neighbouring rows are neighbours in memory, -1 if neighbours along a row are, else 0."""

    def is_unit_step(name: str) -> bool:
        return abs(index.evaluate(lambda term: int(term.name == name)) - index.evaluate(lambda _: 0)) == 1

    return 0 if "k" not in index.axes else -1 if is_unit_step("k") else int(is_unit_step("row"))
