"""A product whose left operand is made as it is needed, four columns by each thread, and never stored.

Behind that operand may stand another product, and reductions of its rows. The sums follow a running maximum, and
what a whole row is divided by is applied at the end: see moments.py. With softmax between the two products, this is
FlashAttention (Dao and others, 2022).
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from vyrelab.codegen.build import Lanes, below, mul, pairwise
from vyrelab.codegen.footprint import operation, result_of
from vyrelab.codegen.matmul import Feed, Multiplier, Stage
from vyrelab.codegen.online import Online
from vyrelab.codegen.placement import INNER
from vyrelab.codegen.points import Lowering, Points, Site, Span, adjacent
from vyrelab.ir import syntax as ir
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import Index, axis, ceil_div
from vyrelab.ir.types import LANES


def lower_streamed(lowering: Lowering) -> Iterator[tuple[int, ir.Body]]:
    footprint, points = lowering.footprint, Points(lowering)
    product, writer = Multiplier(points, footprint.rows[0][0], footprint.block), points.writer
    along = product.block.along
    count, each = ceil_div(product.depth, along * LANES), along * LANES // product.block.depth
    product.steps = count * each
    left, right = _Made(product), Stage(product, 1)
    fours = [_FourRows(product, group) for group in range(product.block.rows // LANES)]
    with writer.loop("part", count) as counter:
        part = axis(writer.let("part", counter).name, count)
        ks = adjacent(writer, "k", writer.index(part * along + product.place[1]), count * along, product.depth)
        for four in fours:
            four.begin(ks)
        for node in footprint.reductions_in(INNER):
            _multiply_inner(product, node, part, fours)
        for four in fours:
            points.prepare(1, four.sites)
        if leader := footprint.moments.leader:
            maxima = left.combined(result_of(leader), "max", [four.maximum() for four in fours])
            for four, maximum in zip(fours, maxima, strict=True):
                four.follow(maximum)
        left.vectors = [four.left_operand() for four in fours]
        product.staged(left, right, mul(counter, each), each)
    for node in fours[0].sums:
        totals = left.combined(result_of(node), operation(node).reducer, [four.total(node) for four in fours])
        for four, total in zip(fours, totals, strict=True):
            four.results[result_of(node), four.row] = points.finished(node, Lanes(total, True))
    if footprint.moments.product.kept:
        for four, total in zip(fours, left.combined("kept", "add", [four.kept for four in fours]), strict=True):
            writer.write(ir.Assign(four.kept.name, total))
    for four in fours:
        four.finish()
    yield product.workgroups * product.block.threads, writer.body


def _multiply_inner(outer: Multiplier, node: Node, part: Index, fours: list["_FourRows"]) -> None:
    """Give the sites their elements of the product that stands behind the left operand."""
    inner = Multiplier(
        outer.points, node, replace(outer.block, width=outer.block.along * LANES, columns=LANES), (outer, part)
    )
    inner.staged(Stage(inner, 0), Stage(inner, 1), ir.u32(0), inner.steps)
    for four in fours:
        for k, site in enumerate(four.sites):
            column = Lanes.of([ir.Lane(inner.sums[i, 0], k) for i in four.rows])
            site.per_point[inner.name, four.row * outer.depth + axis("k", outer.depth)] = outer.points.named(
                node, column
            )


class _FourRows:
    """Four of a thread's rows, as the lanes of its vectors. It has a site for each of its four columns of a part."""

    def __init__(self, product: Multiplier, group: int) -> None:
        self.product, self.points, self.writer = product, product.points, product.writer
        footprint, points = product.lowering.footprint, product.points
        self.moments, self.rows = footprint.moments, range(group * LANES, (group + 1) * LANES)
        self.row = axis("row", product.op.row_count) // product.extents[1]
        self.site = product.site(0, product.span(0, product.vector_at(0, group), wide=True), Span())
        self.one = ir.Pack((ir.lit(product.op.dtype, 1),))
        self.site.per_row = dict.fromkeys(self.moments.late, Lanes(ir.lit(product.op.dtype, 1)))
        points.prepare(1, [self.site], per_row_only=True)
        points.compute(1, self.site, per_row_only=True)
        self.results = {key: value for key, value in self.site.per_row.items() if key not in self.moments.late}
        self.sums = [node for node in footprint.reductions_in(1)[1:] if node != self.moments.leader]
        self.plain = {node: points.accumulator(node) for node in self.sums if node not in self.moments.followers}
        self.online = Online(points, self.site, self.moments) if self.moments.leader else None
        if self.online:
            self.so_far = points.accumulator(self.online.leader)
            self.online.start()
        if self.moments.product.kept:
            self.kept = self.writer.let("kept", product.zero)  # how many terms

    def begin(self, ks: Span) -> None:
        own = (Span((k,), tuple(filter(None, [ks.is_valid(lane)]))) for lane, k in enumerate(ks.positions))
        self.sites = [Site(self.site.rows, k, self.site.per_row) for k in own]

    def maximum(self) -> ir.Expr:
        """Of all that the thread has seen."""
        leader = self.moments.leader
        for site in self.sites:
            self.points.compute(1, site, before=leader)
            self.points.accumulate(leader, self.so_far, self._term(leader, site), site)
        return self.so_far

    def follow(self, maximum: ir.Expr) -> None:
        assert self.online is not None
        old = self.writer.let("old", self.online.about)
        self.writer.write(ir.Assign(self.so_far.name, maximum))
        self.site.per_row[result_of(self.online.leader), self.row] = self.online.follow(maximum)
        if self.moments.product.rate:
            (factor,) = self.online.moved(self.product.node, [self.one], old, self.online.about)
            if self.moments.product.is_chosen:  # a NaN comes again in the last factor, where a choice can stop it
                factor = ir.Select(ir.Unop("is_nan", factor), self.product.zero, factor)
            self._scale("mul", factor)

    def left_operand(self) -> list[ir.Expr]:
        vectors: list[ir.Expr] = []
        for site in self.sites:
            vectors.append(self.product.value(0, site))
            for node, total in self.plain.items():
                self.points.accumulate(node, total, self._term(node, site), site)
            if self.online:
                self.online.add(site)
            if kept := self.moments.product.kept:
                count = ir.Select(self.points.evaluated(kept, site).vector, self.one, self.product.zero)
                self.writer.write(ir.Assign(self.kept.name, ir.Binop("add", self.kept, count)))
        return vectors

    def total(self, node: Node) -> ir.Expr:
        """The thread's share of a sum."""
        if self.online and node in self.online.sums:
            return self.online.final(node, self.online.sums[node], self.online.about, Lanes(self.so_far, True)).expr
        return self.plain[node]

    def finish(self) -> None:
        if online := self.online:
            self.results[result_of(online.leader), self.row] = maximum = Lanes(self.so_far, True)
            if self.moments.product.rate:
                self._scale("mul", online.final(self.product.node, [self.one], online.about, maximum).expr, last=True)
        self.site.per_row = self.results
        self.points.compute(1, self.site, per_row_only=True)
        for how, key in self.moments.product.factors:
            self._scale(how, self.results[key].vector, last=True)
        for lane, i in enumerate(self.rows):
            self.product.deliver_row(i, {key: Lanes(value.lane(lane)) for key, value in self.results.items()})

    def _term(self, node: Node, site: Site) -> Lanes:
        return self.points.body(node, self.product.lowering.demands[result_of(node)][0], site)

    def _scale(self, how: str, factors: ir.Expr, last: bool = False) -> None:
        factors = self.writer.let("factors", factors)
        for (i, _), total in self.product.sums.items():
            if i in self.rows:
                scaled: ir.Expr = ir.Binop(how, total, ir.Pack((ir.Lane(factors, i % LANES),)))
                if last and self.moments.product.is_chosen:
                    scaled = self._unless_all_zeroed(self.writer.let("scaled", scaled), total, i % LANES)
                self.writer.write(ir.Assign(total.name, scaled))

    def _unless_all_zeroed(self, scaled: ir.Expr, total: ir.Expr, lane: int) -> ir.Expr:
        """No factor may reach a row whose weights a choice has made 0. A NaN from the right operand stays."""
        series, zero = self.moments.product, self.product.zero
        tests: list[ir.Expr] = [ir.Unop("is_nan", scaled)] if series.drops_nan else []
        if series.kept:
            tests.append(ir.Binop("eq", ir.Pack((ir.Lane(self.kept, lane),)), zero))
        return ir.Select(ir.joined("or", tests), ir.Binop("sub", total, total), scaled)


class _Made(Feed):
    """The left operand, from the registers of the threads that made it: `vectors`, for each four rows and column."""

    def __init__(self, product: Multiplier) -> None:
        super().__init__(product, 0)
        self.vectors: list[list[ir.Expr]] = []

    def fetch(self, step: ir.Expr) -> Callable[[], None]:
        product, writer = self.product, self.writer
        own, owners = product.place[1], product.block.depth // LANES

        def store() -> None:
            with writer.when(
                ir.Binop(
                    "eq", ir.Binop("rem", step, ir.u32(product.block.along // owners)), writer.index(own // owners)
                )
            ):
                for group, vectors in enumerate(self.vectors):
                    for k, vector in enumerate(vectors):
                        first = (own % owners * LANES + k) * self.pitch
                        writer.write(ir.Store(self.name, self._place(first, group), vector, True, True))

        return store

    def combined(self, name: str, reducer: str, own: list[ir.Expr]) -> list[ir.Expr]:
        """The totals of the threads of each row. They meet in the tile, which is idle and has a place for each."""
        product, writer, barrier = self.product, self.writer, ir.Barrier("workgroup")
        for group, vector in enumerate(own):
            writer.write(ir.Store(self.name, self._place(product.place[1] * self.pitch, group), vector, True, True))
        writer.write(barrier)
        with writer.when(below(ir.LocalId(0), product.block.height)):
            places = (writer.index(product.thread + k * self.pitch) for k in range(product.block.along))
            parts: list[ir.Expr] = [writer.let("own", ir.Load(self.name, place, in_range=True)) for place in places]
            writer.write(ir.Store(self.name, ir.LocalId(0), pairwise(reducer, parts), in_range=True))
        writer.write(barrier)
        loads = (ir.Load(self.name, self._place(Index(), group), True, True) for group in range(len(own)))
        totals: list[ir.Expr] = [writer.let(f"{name}_total", load) for load in loads]
        writer.write(barrier)
        return totals

    def _place(self, first: Index, group: int) -> ir.Expr:
        return self.writer.index(first // LANES + self.product.vector_at(0, group))
