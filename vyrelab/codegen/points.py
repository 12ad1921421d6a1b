"""Computing a group's values at the points that a thread visits, with the intermediates in registers."""

import itertools
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from vyrelab.codegen.build import Lanes, Writer, add, below, both, mul, over_lanes
from vyrelab.codegen.demands import Demand
from vyrelab.codegen.footprint import Footprint, frame_of, operation, product_last, result_of
from vyrelab.codegen.moments import Key, with_moments
from vyrelab.codegen.placement import ROW_END, Obstacle, operand_demand
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import ArrayOp, Operand, operand_name, out_of_range
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import Index, axis, never_equal
from vyrelab.ir.operators import identity
from vyrelab.ir.types import BOOL, I32, LANES, U32, DType
from vyrelab.ir.walk import walk
from vyrelab.wording import unused_name

Registers = dict[tuple[str, Index], Lanes]


class Span(NamedTuple):
    """Positions on one axis: one for the thread, or one for each lane.

    Where threads overhang the axis, positions are clamped to its end, so that loads need no test, and `valid` says
    which are real: it has one entry, or one for each lane.
    """

    positions: tuple[Index, ...] = (Index(),)
    valid: tuple[ir.Expr, ...] = ()

    def is_valid(self, lane: int) -> ir.Expr | None:
        return self.valid[lane % len(self.valid)] if self.valid else None


def single(writer: Writer, hint: str, raw: ir.Expr, reach: int, extent: int) -> Span:
    """The position `raw`, which is below `reach`, on an axis of `extent`."""
    if isinstance(raw, ir.Lit) and raw.value < extent:
        return Span((Index((), raw.value),))
    position = writer.let(hint, raw)
    if reach <= extent:
        return Span((axis(position.name, extent),))
    clamped = writer.let(hint, ir.Binop("min", position, ir.u32(extent - 1)))
    return Span((axis(clamped.name, extent),), (below(position, extent),))


def adjacent(writer: Writer, hint: str, raw: ir.Expr, reach: int, extent: int) -> Span:
    """The four positions from 4 * `raw`."""
    if extent % LANES:
        lanes = [single(writer, hint, add(mul(raw, LANES), k), reach * LANES, extent) for k in range(LANES)]
        return _joined(lanes)
    vector = single(writer, hint, raw, reach, extent // LANES)
    return Span(tuple(vector.positions[0] * LANES + k for k in range(LANES)), vector.valid)


def interleaved(
    writer: Writer, hint: str, block: ir.Expr, blocks: int, thread: ir.Expr, threads: int, extent: int
) -> Span:
    """Four positions `threads` apart, for an axis that is no whole number of vectors."""
    first = writer.let(hint, add(mul(block, LANES * threads), thread))
    reach = blocks * LANES * threads
    return _joined([single(writer, hint, add(first, k * threads), reach, extent) for k in range(LANES)])


def _joined(lanes: list[Span]) -> Span:
    tests = tuple(lane.is_valid(0) or ir.Lit(BOOL, True) for lane in lanes)
    return Span(tuple(lane.positions[0] for lane in lanes), tests if any(lane.valid for lane in lanes) else ())


def neutral(op: ArrayOp) -> ir.Lit:
    return ir.lit(op.term_type, identity(op.reducer, op.term_type))


def is_aligned(indices: Sequence[Index], buffer: ir.Buffer) -> bool:
    """Whether four indices are one vector of a buffer."""
    first = indices[0]
    consecutive = len(indices) == LANES and all(index == first + k for k, index in enumerate(indices))
    return consecutive and (buffer.is_packed or not buffer.count % LANES) and first % LANES == Index()


@dataclass
class Site:
    """Up to four points. Values that do not vary along a row are kept in `per_row`, which sites may share."""

    rows: Span = field(default_factory=Span)
    ks: Span = field(default_factory=Span)
    per_row: Registers = field(default_factory=dict)
    per_point: Registers = field(default_factory=dict)

    def registers(self, index: Index) -> Registers:
        return self.per_point if "k" in index.axes else self.per_row

    def lanes(self, index: Index) -> list[Index]:
        rows, ks = self.rows.positions, self.ks.positions
        return [index.substitute(row=rows[n % len(rows)], k=ks[n % len(ks)]) for n in range(max(len(rows), len(ks)))]

    def is_valid(self, lane: int) -> ir.Expr | None:
        return both(self.rows.is_valid(lane), self.ks.is_valid(lane))


class Lowering:
    """The array operations of one kernel, and when each is computed and stored."""

    def __init__(
        self,
        nodes: Sequence[Node],
        stored: Container[str],
        threads: int,
        duplicated: Container[str],
        scalar: bool,
        in_place: bool,
    ) -> None:
        self.nodes, self.scalar, self._duplicated = list[Node](), scalar, duplicated
        self.demands: dict[str, list[Demand]] = {}
        nodes = product_last(nodes)
        footprint = Footprint(*frame_of(nodes), threads)
        self.wanted: dict[str, frozenset[Demand]] = {}  # where a value is needed, and `demands` where it is computed
        for node in reversed(nodes):
            if read := footprint.reads.get(result_of(node)):
                self.wanted[result_of(node)] = read.demands
            placed = footprint.prepend(node, stored)
            assert not isinstance(placed, Obstacle), placed
            self.demands[result_of(node)] = sorted(placed.demands)
            self.nodes.append(replace(node, op=placed.unrolled) if placed.unrolled else node)
        extended = with_moments(footprint, nodes, stored)
        assert not isinstance(extended, Obstacle), extended
        self.footprint = footprint = extended
        nodes = self.nodes = self.nodes[::-1]
        self.stored = [node for node in nodes if result_of(node) in stored or node.updated]
        self.buffers: dict[str, ir.Buffer] = {}
        self._uses = Counter(map(result_of, self.stored))
        for node in nodes:
            op, counts = operation(node), dict[str, list[tuple[Index, int]]]()
            for operand, uses in zip(op.operands, op.uses, strict=True):
                if operand.buffer is not None:
                    counts.setdefault(name := node.inputs[operand.buffer], []).append((operand.index, uses))
                    if name in footprint.reads:
                        self.buffers[name] = ir.Buffer(name, operand.dtype, operand.count, "read")
            for name, places in counts.items():
                self._uses[name] += (sum if _may_meet([at for at, _ in places]) else max)(n for _, n in places)
        self.inputs = list(self.buffers)
        for node in self.stored:
            op = operation(node)
            self.buffers[result_of(node)] = ir.Buffer(result_of(node), op.dtype, op.result_count, "write", True)
        self.replaced_by: dict[str, str] = {}  # an array that is updated in place is read from its successor
        if scatter := footprint.scatter:
            name = result_of(scatter)
            self.buffers[name] = replace(self.buffers[name], access="read_write", overwritten=False)
            if in_place and (old := scatter.updated) in self.buffers:
                del self.buffers[old]
                self.replaced_by[old] = name

    def scratch(self, hint: str, dtype: DType, count: int, overwritten: bool = True) -> str:
        """The name of a new buffer that lasts from one of the kernel's dispatches to the next."""
        name = unused_name(hint, {*self.buffers, *self.demands, *self.replaced_by})
        self.buffers[name] = ir.Buffer(name, dtype, count, "scratch", overwritten)
        return name

    def shared(self, hint: str, dtype: DType, count: int, reuse: bool = False) -> str:
        """The name of an array in workgroup memory. With `reuse`, it may be an earlier one that has room."""
        for buffer in self.buffers.values():
            is_alike = (buffer.dtype, buffer.access) == (dtype, "workgroup") and buffer.count >= count
            if reuse and is_alike and buffer.name.startswith(hint):
                return buffer.name
        name = unused_name(hint, {*self.buffers, *self.demands})
        self.buffers[name] = ir.Buffer(name, dtype, count, "workgroup", True)
        return name

    def in_sweep(self, sweep: int) -> list[tuple[Node, Demand]]:
        return [
            (node, demand)
            for node in self.nodes
            for demand in self.demands[result_of(node)]
            if self.footprint.sweep_of(demand) == sweep
        ]

    def stored_in(self, sweep: int) -> list[tuple[str, Index]]:
        """The elementwise results that this sweep stores: it is the last to compute them where they belong."""
        found = []
        for node in self.stored:
            if operation(node).kind in ("map", "scan") and (home := self.footprint.frame.home(operation(node))):
                at_home = [demand for demand in self.demands[result_of(node)] if demand.index == home.index]
                if self.footprint.sweep_of(min(at_home)) == sweep:
                    found.append((result_of(node), home.index))
        return found

    def is_shared(self, name: str) -> bool:
        """Whether an element of it may have several uses, or be computed more than once."""
        return self._uses[name] > 1 or name in self._duplicated or _may_meet([at for at, _ in self.demands[name]])


class Points:
    """The writer of one dispatch's code."""

    def __init__(self, lowering: Lowering) -> None:
        self.lowering, self.writer = lowering, Writer()

    def prepare(self, sweep: int, sites: Sequence[Site], per_row_only: bool = False) -> None:
        """Issue a sweep's loads at all `sites` before any arithmetic, so that they are in flight together."""
        footprint = self.lowering.footprint
        for site in sites:
            for name in self.lowering.inputs:
                for demand in sorted(footprint.reads[name].demands):
                    due = footprint.sweep_of(demand) == sweep and not (per_row_only and "k" in demand.index.axes)
                    if due and not demand.gathered:
                        self.fetch(name, demand.index, site)

    def compute(self, sweep: int, site: Site, per_row_only: bool = False, before: Node | None = None) -> None:
        for node, demand in self.lowering.in_sweep(sweep):
            if before and result_of(node) == result_of(before):
                return
            name, registers = result_of(node), site.registers(demand.index)
            if per_row_only and registers is not site.per_row:
                continue
            if operation(node).kind == "map" and (name, demand.index) not in registers:
                registers[name, demand.index] = self.named(node, self.body(node, demand, site))

    def compute_and_store(self, sweep: int, site: Site, only_if: ir.Expr | None = None) -> None:
        self.compute(sweep, site)
        for name, index in self.lowering.stored_in(sweep):
            self.store(name, index, site.registers(index)[name, index], site, only_if)

    def finish_row(self, site: Site, only_if: ir.Expr | None = None) -> None:
        self.prepare(ROW_END, [site])
        self.compute_and_store(ROW_END, site, only_if)

    def body(self, node: Node, demand: Demand, site: Site) -> Lanes:
        return over_lanes(operation(node).body, self.operands(node, demand, site))

    def operands(self, node: Node, demand: Demand, site: Site) -> dict[str, Lanes]:
        """A node's operands by name, checked."""
        op = operation(node)
        operands: dict[str, Lanes] = {}
        for position in range(len(op.operands)):
            operands[operand_name(position)] = self.operand(node, position, demand, site, operands)
        for check in op.checks:
            assert isinstance(check, ir.Require)
            holds = over_lanes(check.cond, operands)
            holds = Lanes(self.writer.let("holds", holds.expr, node.source), holds.is_vector)
            everywhere = ir.joined("and", dict.fromkeys(map(holds.lane, range(LANES))))
            self.writer.write(replace(check, cond=everywhere, source=node.source))
        return operands

    def operand(self, node: Node, position: int, demand: Demand, site: Site, earlier: dict[str, Lanes]) -> Lanes:
        operand, index = operation(node).operands[position], operand_demand(operation(node), position, demand).index
        if operand.buffer is None:
            lanes = [ir.Cast(operand.dtype, self.writer.index(each)) for each in site.lanes(index)]
            return Lanes.of(list(lanes))
        if operand.gathered:
            return self.load(node.inputs[operand.buffer], self.picked(node, operand, site.lanes(index), earlier))
        return self.fetch(node.inputs[operand.buffer], index, site)

    def named(self, node: Node, value: Lanes) -> Lanes:
        """`value` in a variable. A driver may round a shared float differently for each use, unless it is pinned."""
        name, expr = result_of(node), value.expr
        if operation(node).dtype.is_float and self.lowering.is_shared(name) and not isinstance(expr, ir.Var):
            expr = ir.Unop("pin", expr)
        return Lanes(self.writer.let(name, expr, node.source), value.is_vector)

    def accumulator(self, node: Node) -> ir.Var:
        return self.writer.let(f"{result_of(node)}_so_far", ir.Pack((neutral(operation(node)),)), node.source)

    def accumulate(self, node: Node, accumulator: ir.Var, value: Lanes, site: Site) -> None:
        op, term = operation(node), value.vector
        tests = site.ks.valid
        if len(tests) > 1:
            term = ir.Select(Lanes.of(list(tests)).expr, term, ir.Pack((neutral(op),)))
        with self.writer.when(tests[0] if len(tests) == 1 else None):
            self.writer.write(ir.Assign(accumulator.name, ir.Binop(op.reducer, accumulator, term), source=node.source))

    def finished(self, node: Node, total: Lanes) -> Lanes:
        """A reduction's result, from the total of its terms."""
        finish = operation(node).finish
        return self.named(node, over_lanes(finish, {operand_name(0): total}) if finish else total)

    def fetch(self, name: str, index: Index, site: Site) -> Lanes:
        """A value from its register, or else from memory."""
        registers = site.registers(index)
        if (name, index) not in registers:
            registers[name, index] = self.load(name, site.lanes(index))
        return registers[name, index]

    def evaluated(self, expr: ir.Expr, site: Site) -> Lanes:
        """An expression of one of the kernel's series: see moments.py."""
        values: dict[str, Key] = self.lowering.footprint.moments.values
        names = sorted({each.name for each in walk(expr) if isinstance(each, ir.Var)})
        return over_lanes(expr, {name: self.fetch(*values[name], site) for name in names})

    def store(self, name: str, index: Index, value: Lanes, site: Site, only_if: ir.Expr | None = None) -> None:
        indices, writer = site.lanes(index), self.writer
        tests = [both(site.is_valid(lane), only_if) for lane in range(len(indices))]
        if is_aligned(indices, self.lowering.buffers[name]) and len(set(tests)) == 1:
            with writer.when(tests[0]):
                writer.write(ir.Store(name, writer.index(indices[0] // LANES), value.vector, True, True))
            return
        for lane, (at, test) in enumerate(zip(indices, tests, strict=True)):
            with writer.when(test):
                writer.write(ir.Store(name, writer.index(at), value.lane(lane), in_range=True))

    def load(self, name: str, indices: Sequence[Index]) -> Lanes:
        name = self.lowering.replaced_by.get(name, name)
        buffer, writer = self.lowering.buffers[name], self.writer
        is_steady = (
            buffer.access == "read" and not self.lowering.scalar and (buffer.is_packed or not buffer.count % LANES)
        )
        if is_steady and all(index.terms and not (index % LANES).terms for index in indices):
            # Neighbouring points, and shifted or transposed views of one array, then share their loads.
            return Lanes.of([ir.Lane(writer.vector_of(name, at // LANES), (at % LANES).constant) for at in indices])
        if is_aligned(indices, buffer):
            value = Lanes(ir.Load(name, writer.index(indices[0] // LANES), True, True), True)
        else:
            value = Lanes.of([ir.Load(name, writer.index(index), in_range=True) for index in indices])
        return Lanes(writer.let(name, value.expr), value.is_vector)

    def picked(self, node: Node, operand: Operand, indices: list[Index], earlier: dict[str, Lanes]) -> list[Index]:
        """Each lane's index, with the positions that `earlier` operands choose checked and filled in."""
        types = {operand_name(k): each.dtype for k, each in enumerate(operation(node).operands)}
        for name, extent in operand.picks.items():
            for lane, index in enumerate(indices):
                given = ir.Cast(U32, _in_32_bits(earlier[name].lane(lane), types[name]))
                position = self.writer.let("picked", given, node.source)
                if types[name].is_signed:  # a negative index wraps round to below the extent
                    position = self.writer.let("picked", ir.Binop("min", position, add(position, extent)))
                self.writer.write(ir.Require(below(position, extent), out_of_range(extent), source=node.source))
                safe = self.writer.let("picked", ir.Binop("min", position, ir.u32(extent - 1)))
                indices[lane] = index.substitute(**{name: axis(safe.name, extent)})
        return indices


def _may_meet(indices: list[Index]) -> bool:
    return any(not never_equal(a, b) for a, b in itertools.combinations(indices, 2))


def _in_32_bits(index: ir.Expr, dtype: DType) -> ir.Expr:
    """An index that is in range, or out of it, whether or not its high word is dropped."""
    if dtype.size <= I32.size:
        return index
    index = ir.Binop("min", index, ir.lit(dtype, I32.bounds[1]))
    return ir.Binop("max", index, ir.lit(dtype, I32.bounds[0])) if dtype.is_signed else index
