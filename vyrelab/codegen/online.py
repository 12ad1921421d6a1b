"""Writing the sums of moments.py: about a provisional value in each lane, then in each workgroup, then the true one."""

from collections.abc import Sequence

import numpy as np

from vyrelab.codegen.build import Lanes, pairwise
from vyrelab.codegen.footprint import operation
from vyrelab.codegen.moments import Moments, moved
from vyrelab.codegen.points import Points, Site
from vyrelab.ir import syntax as ir
from vyrelab.ir.dataflow import Node


class Online:
    """The followers' sums for the rows of one site. All that it handles are vectors."""

    def __init__(self, points: Points, site: Site, moments: Moments) -> None:
        assert moments.leader is not None
        self.points, self.site, self.moments, self.writer = points, site, moments, points.writer
        self.leader, op = moments.leader, operation(moments.leader)
        self.dtype, self.is_max = op.dtype, op.reducer == "max"
        self.largest = float(np.finfo(op.dtype.numpy).max)

    def start(self) -> None:
        self.about = self.writer.let("about", self._all(-self.largest))
        followers = self.moments.followers.items()
        self.sums = {node: [self.points.accumulator(node) for _ in series.coefficients] for node, series in followers}

    def follow(self, so_far: ir.Expr) -> Lanes:
        """The provisional maximum, to which the sums move."""
        new = self.finite(so_far)
        for node, sums in self.sums.items():
            shifted = self.moved(node, sums, self.about, new)
            self.writer.write(*(ir.Assign(old.name, each) for old, each in zip(sums, shifted, strict=True)))
        self.writer.write(ir.Assign(self.about.name, new))
        return Lanes(self.about, True)

    def guess(self, terms: list[Lanes], trip: ir.Expr) -> Lanes:
        """The provisional mean: that of the lane's terms in the first trip."""
        mean = pairwise("add", [ir.Binop("mul", term.vector, self._all(1 / len(terms))) for term in terms])
        self.writer.write(ir.Assign(self.about.name, ir.Select(ir.Binop("eq", trip, ir.u32(0)), mean, self.about)))
        return Lanes(self.about, True)

    def add(self, site: Site) -> None:
        for node, sums in self.sums.items():
            for total, coefficient in zip(sums, self.moments.followers[node].coefficients, strict=True):
                self.points.accumulate(node, total, self.points.evaluated(coefficient, site), site)

    def of_part(self, total: Lanes, count: ir.Expr) -> ir.Expr:
        """The provisional value of a workgroup that has only `count` terms of the row, given its leader's total."""
        if self.is_max:
            return self.finite(total.vector)
        return self.writer.let("about", ir.Binop("div", total.vector, ir.Pack((ir.Cast(self.dtype, count),))))

    def moved(self, node: Node, sums: Sequence[ir.Expr], old: ir.Expr, new: ir.Expr) -> list[ir.Expr]:
        """Sums about `old`, as sums about `new`. No factor is infinite, so that sums of nothing stay 0."""
        distance = self.writer.let("distance", ir.Binop("min", ir.Binop("sub", new, old), self._all(self.largest)))
        if rate := self.moments.rate_of(node):
            power = ir.Unop("exp", ir.Binop("mul", self.points.evaluated(rate, self.site).vector, distance))
            factor = self.writer.let("factor", ir.Binop("min", power, self._all(self.largest)))
            sums = [self._scaled(each, factor) for each in sums]
        return [self.writer.let("moved", each) for each in moved(sums, distance)]

    def final(self, node: Node, sums: Sequence[ir.Expr], old: ir.Expr, leader: Lanes) -> Lanes:
        """The sum about the leader's true value. If that is infinite it is NaN, as infinity less infinity is."""
        true = self.writer.let("leader", leader.vector)
        return Lanes(ir.Binop("add", self.moved(node, sums, old, true)[0], ir.Binop("sub", true, true)), True)

    def finite(self, maximum: ir.Expr) -> ir.Expr:
        return self.writer.let("about", ir.Binop("max", maximum, self._all(-self.largest)))

    def _scaled(self, total: ir.Expr, factor: ir.Expr) -> ir.Expr:
        """Terms that have come to nothing may have overflowed first, while one of them was the maximum."""
        has_vanished = ir.Binop("and", ir.Binop("eq", factor, self._all(0)), ir.Unop("is_inf", total))
        return self.writer.let("scaled", ir.Select(has_vanished, self._all(0), ir.Binop("mul", total, factor)))

    def _all(self, number: float) -> ir.Expr:
        return ir.Pack((ir.lit(self.dtype, number),))
