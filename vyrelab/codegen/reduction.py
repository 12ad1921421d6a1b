"""Kernels that reduce or scan rows, with everything that comes before, between and after.

A row that fits in registers is read once. A longer one is swept once for each level of reductions, less one where
moments.py allows. If there are too few rows to fill the device, workgroups share a row: a second dispatch combines
their partial results, and a running total first takes a pass to find where each workgroup starts.
"""

from collections.abc import Iterator
from typing import NamedTuple

from vyrelab.codegen.build import Lanes, over_lanes
from vyrelab.codegen.footprint import operation, result_of
from vyrelab.codegen.online import Online
from vyrelab.codegen.points import Lowering, Site, neutral
from vyrelab.codegen.rows import Rows
from vyrelab.codegen.scan import Scanner
from vyrelab.codegen.tiles import Tile
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import operand_name
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import Index, axis
from vyrelab.ir.types import I32

Dispatches = Iterator[tuple[int, ir.Body]]


class _Parts(NamedTuple):
    """A value for each workgroup that shares a row, in a scratch `buffer` from `offset`."""

    tile: Tile
    buffer: str
    offset: int = 0

    def slot(self, part: Index) -> Index:
        tile, row = self.tile, axis("row", self.tile.rows)
        return (part * tile.rows + row if tile.by_column else row * tile.splits + part) + self.offset

    def store(self, rows: Rows, value: Lanes) -> None:
        rows.points.store(self.buffer, self.slot(rows.part), value, rows.site, rows.is_leader)

    def load(self, rows: Rows, site: Site) -> Lanes:
        """In the dispatch whose rows are the parts."""
        return rows.points.fetch(self.buffer, self.slot(axis("k", self.tile.splits)), site)


def lower_reduction(lowering: Lowering) -> Dispatches:
    footprint, tile = lowering.footprint, lowering.footprint.tile
    assert tile is not None
    sweeps = range(footprint.passes, 0 if not footprint.has_last_sweep else -1, -1)
    if tile.splits > 1:
        starts: dict[Node, _Parts] = {}
        for sweep in sweeps:
            yield from _split_sweep(lowering, tile, sweep, starts)
        return
    rows = Rows(lowering, tile)
    for sweep in sweeps:
        found = _Sweep(rows, sweep, {})
        values = {node: rows.publish(node, total) for node, total in found.run().items()}
        if online := found.online:
            for node, sums in online.sums.items():
                total = online.final(node, sums, online.about, values[online.leader])
                rows.publish(node, rows.combine(node, rows.writer.let("total", total.expr)))
    rows.points.finish_row(rows.site, rows.is_leader)
    yield rows.dispatch


class _Sweep:
    """One pass along the rows. A running total begins at its `starts`, if workgroups share the row."""

    def __init__(self, rows: Rows, sweep: int, starts: dict[Node, _Parts]) -> None:
        self.rows, self.points, self.sweep, self.starts = rows, rows.points, sweep, starts
        moments = rows.lowering.footprint.moments
        moments = moments if sweep == rows.lowering.footprint.passes else None
        self.online = Online(rows.points, rows.site, moments) if moments and moments.leader else None
        self.places = moments.places if moments else {}
        self.demands = {node: at for node, at in rows.lowering.in_sweep(sweep) if operation(node).kind != "map"}
        self.scans = [node for node in self.demands if operation(node).kind == "scan"]

    def run(self, only: Node | None = None) -> dict[Node, Lanes]:
        """Write it, and give each reduction combined over the workgroup; or `only` the total of one scan's terms."""
        rows, points, sweep, online = self.rows, self.points, self.sweep, self.online
        points.prepare(sweep, [rows.site], per_row_only=True)
        points.compute(sweep, rows.site, per_row_only=True)
        apart = [*self.scans, *self.places, *(online.moments.followers if online else ())]
        sums = {
            node: rows.points.accumulator(node)
            for node in ([only] if only else self.demands)
            if only or node not in apart
        }
        carries = {node: self._carry(node) for node in self.scans[: self.scans.index(only) if only else None]}
        places = {node: rows.writer.let("place", ir.Pack((ir.lit(I32, 0),))) for node in self.places}
        leader = online and online.leader
        if online:
            online.start()
        for sites in rows.steps():
            points.prepare(sweep, sites)
            for node, carry in carries.items():
                self._scan(node, carry, sites)
            if online and leader:
                terms = self._terms(leader, sites)
                for site, term in zip(sites, terms, strict=True):
                    rows.points.accumulate(leader, sums[leader], term, site)
                rows.site.per_row[result_of(leader), rows.row] = (
                    online.follow(sums[leader]) if online.is_max else online.guess(terms, rows.trip)
                )
            for site in sites:
                if only:
                    points.compute(sweep, site, before=only)
                else:
                    points.compute_and_store(sweep, site)
                for node, place in places.items():
                    self._move(node, place, sums[self.places[node]], site)
                for node, total in sums.items():
                    if node is not leader:
                        rows.points.accumulate(node, total, points.body(node, self.demands[node], site), site)
                if online:
                    online.add(site)
        totals = {node: rows.combine(node, total) for node, total in sums.items()}
        for node, extreme in self.places.items():
            own = _if_extreme(node, Lanes(sums[extreme], True), totals[extreme], Lanes(places[node], True))
            totals[node] = rows.combine(node, rows.writer.let("place", own.expr))
        return totals

    def _move(self, node: Node, place: ir.Var, so_far: ir.Var, site: Site) -> None:
        """Note the site's position in each lane where its term beats the extreme so far, as the first NaN does."""
        term, position = (self.points.operand(node, k, self.demands[node], site, {}).vector for k in (0, 2))
        op = operation(self.places[node])
        beats: ir.Expr = ir.Binop("gt" if op.reducer == "max" else "lt", term, so_far)
        if op.dtype.is_float:
            beats = ir.Binop(
                "and", ir.Binop("or", beats, ir.Unop("is_nan", term)), ir.Unop("not", ir.Unop("is_nan", so_far))
            )
        self.rows.writer.write(ir.Assign(place.name, ir.Select(beats, position, place), source=node.source))

    def _terms(self, node: Node, sites: list[Site]) -> list[Lanes]:
        for site in sites:
            self.points.compute(self.sweep, site, before=node)
        return [self.points.body(node, self.demands[node], site) for site in sites]

    def _carry(self, node: Node) -> ir.Var:
        rows, nothing = self.rows, Lanes(neutral(operation(node)))
        start = nothing.vector if rows.tile.by_column else nothing.expr
        if parts := self.starts.get(node):
            before = rows.points.fetch(parts.buffer, parts.slot((rows.part - 1).clamped(rows.tile.splits)), rows.site)
            is_later = ir.Binop("gt", rows.writer.index(rows.part), ir.u32(0))
            start = ir.Select(is_later, before.vector if rows.tile.by_column else before.expr, start)
        return rows.writer.let(f"{result_of(node)}_so_far", start, node.source)

    def _scan(self, node: Node, carry: ir.Var, sites: list[Site]) -> None:
        if (key := (result_of(node), self.demands[node].index)) not in sites[0].per_point:
            for site, value in zip(sites, _scanner(self.rows, node).scan(self._terms(node, sites), carry), strict=True):
                site.per_point[key] = self.points.named(node, value)


def _if_extreme(node: Node, *operands: Lanes) -> Lanes:
    """The term of an argmax or argmin, from a part's extreme, the whole row's, and the place of the part's."""
    return over_lanes(operation(node).body, {operand_name(k): each for k, each in enumerate(operands)})


def _scanner(rows: Rows, node: Node) -> Scanner:
    return Scanner(rows.lowering, rows.writer, rows.tile, operation(node), rows.along, rows.across)


def _new_parts(lowering: Lowering, tile: Tile, node: Node, count: int = 1) -> list[_Parts]:
    size = tile.rows * tile.splits
    buffer = lowering.scratch(f"{result_of(node)}_parts", operation(node).term_type, count * size)
    return [_Parts(tile, buffer, k * size) for k in range(count)]


def _find_starts(lowering: Lowering, tile: Tile, sweep: int, node: Node, starts: dict[Node, _Parts]) -> Dispatches:
    """The total of each workgroup's terms, and then the running totals of those."""
    rows, (totals,), (running,) = Rows(lowering, tile), *(_new_parts(lowering, tile, node) for _ in range(2))
    totals.store(rows, _Sweep(rows, sweep, starts).run(only=node)[node])
    yield rows.dispatch
    rows, nothing = Rows(lowering, tile.of_parts), Lanes(neutral(operation(node)))
    carry = rows.writer.let("so_far", nothing.vector if rows.tile.by_column else nothing.expr)
    for sites in rows.steps():
        values = _scanner(rows, node).scan([totals.load(rows, site) for site in sites], carry)
        for site, value in zip(sites, values, strict=True):
            value = Lanes(rows.writer.let("running", value.expr), True)
            rows.points.store(running.buffer, running.slot(axis("k", tile.splits)), value, site)
    starts[node] = running
    yield rows.dispatch


def _split_sweep(lowering: Lowering, tile: Tile, sweep: int, starts: dict[Node, _Parts]) -> Dispatches:
    rows = Rows(lowering, tile)
    found = _Sweep(rows, sweep, starts)
    for node in found.scans:
        if node not in starts:
            yield from _find_starts(lowering, tile, sweep, node, starts)
    totals, online, parts = found.run(), found.online, dict[Node, list[_Parts]]()
    for node, total in totals.items():
        parts[node] = _new_parts(lowering, tile, node)
        parts[node][0].store(rows, total)
    if online:
        abouts, *spare = _new_parts(lowering, tile, online.leader, 1 + sum(map(len, online.sums.values())))
        count = rows.writer.index((rows.part * -tile.part_length + tile.length).clamped(tile.part_length + 1))
        about = online.of_part(totals[online.leader], count)
        abouts.store(rows, Lanes(about, True) if tile.by_column else Lanes(ir.Lane(about, 0)))
        for node, sums in online.sums.items():
            parts[node], spare = spare[: len(sums)], spare[len(sums) :]
            for each, moved in zip(parts[node], online.moved(node, sums, online.about, about), strict=True):
                each.store(rows, rows.combine(node, moved))
    yield rows.dispatch
    if not parts:
        return
    rows, values = Rows(lowering, tile.of_parts), dict[Node, Lanes]()
    if online:  # for the rates
        rows.points.prepare(sweep, [rows.site], per_row_only=True)
        rows.points.compute(sweep, rows.site, per_row_only=True)
    for node, own in parts.items():
        name, accumulator = result_of(node), rows.points.accumulator(node)
        lowering.buffers.setdefault(name, ir.Buffer(name, operation(node).dtype, tile.rows, "scratch", True))
        for sites in rows.steps():
            for site in sites:
                value = own[0].load(rows, site)
                if extreme := found.places.get(node):
                    value = _if_extreme(node, parts[extreme][0].load(rows, site), values[extreme], value)
                if online and node in online.sums:
                    old, *loaded = (each.load(rows, site).vector for each in (abouts, *own))
                    value = Online(rows.points, rows.site, online.moments).final(
                        node, loaded, old, values[online.leader]
                    )
                rows.points.accumulate(node, accumulator, value, site)
        values[node] = rows.publish(node, rows.combine(node, accumulator))
    if sweep == 1:
        rows.points.finish_row(rows.site, rows.is_leader)
    yield rows.dispatch
