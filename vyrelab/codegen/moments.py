"""Sums that depend on a row's maximum or mean, taken in the same sweep as that is.

Where each term is exp(rate * d) times a polynomial in d, the distance of the final value from a provisional one, the
polynomial's coefficients can be summed instead, and the sums moved whenever the provisional value does. That gives
online softmax (Milakov and Gimelshein, 2018) and the pairwise update of a variance (Chan, Golub and LeVeque, 1979).
A product is such a sum too, and a factor that a whole row shares can be taken out of it: see streaming.py.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

from vyrelab.codegen.demands import Demand
from vyrelab.codegen.footprint import Footprint, operation, result_of
from vyrelab.codegen.placement import Obstacle, operand_demand
from vyrelab.ir import syntax as ir
from vyrelab.ir.array_op import operand_name
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import Index, axis
from vyrelab.ir.types import F32
from vyrelab.ir.walk import children, map_children, walk

HIGHEST_POWER = 4
LONGEST_SERIES = 400  # the operations in its coefficients, which double whenever a value is used twice
Key = tuple[str, Index]  # a value, and where


class Series(NamedTuple):
    """A value as exp(`rate` * d) * sum(coefficient * d ** k). It is `centred` if it is a multiple of x - leader.

    It is still to be multiplied or divided by its `factors`, which are not known until the row ends.
    A choice may since have put 0 in its place: wherever it is not `kept`, or if it `drops_nan`, wherever it was NaN.
    """

    coefficients: tuple[ir.Expr, ...]
    rate: ir.Expr | None = None
    centred: bool = False
    factors: tuple[tuple[str, Key], ...] = ()
    is_softmax: bool = False  # exp(x - maximum), which is never infinite, with at most one factor
    kept: ir.Expr | None = None
    drops_nan: bool = False
    nan_of: ir.Expr | None = None  # it is no number, but the test of whether this one is NaN

    @property
    def is_chosen(self) -> bool:
        return self.drops_nan or self.kept is not None

    @property
    def is_fixed(self) -> bool:
        return self.rate is None and len(self.coefficients) == 1 and not self.factors


_NO_PRODUCT = Series(())


@dataclass(frozen=True)
class Moments:
    """The `leader`, and the series of each sum that follows it. Their variables name `values` at a point.

    `product` is the series of a product's left operand, and `late` are the values that wait for a row's sums.
    `places` are the reductions that find where an extreme is, each with that extreme.
    """

    leader: Node | None
    followers: dict[Node, Series]
    values: dict[str, Key]
    product: Series = _NO_PRODUCT
    late: tuple[Key, ...] = ()
    places: Mapping[Node, Node] = field(default_factory=dict)

    def rate_of(self, node: Node) -> ir.Expr | None:
        return self.followers.get(node, self.product).rate


class _Unsuited(Exception):
    """The sums have no such form."""


def with_moments(footprint: Footprint, nodes: Sequence[Node], stored: Container[str]) -> Footprint | Obstacle:
    """The footprint with its first two sweeps as one, if the rows are too long to keep and the sums allow it.

    A product has only the one sweep, so there they must.
    """
    if footprint.is_streamed:
        product, *others = (node for node, _ in footprint.rows)
        try:
            return replace(footprint, moments=_of_product(product, footprint.reductions_in(1)[1:], nodes, stored))
        except _Unsuited:
            name = result_of(others[-1])
            return Obstacle("layout", name, f"{product.name} cannot begin until {name} has seen all of its row")
    if footprint.sweeps < 2 or footprint.scans or footprint.tile is None or footprint.tile.resident:
        return footprint
    first, second = (footprint.reductions_in(footprint.sweeps - k) for k in (0, 1))
    places = {finder: extreme for extreme in first if (finder := _finder(extreme, second, nodes))}
    if len(places) == len(first):
        return replace(footprint, moments=Moments(None, {}, {}, places=places))
    try:
        expander = _Expander(first, (), nodes, stored, axis("row", footprint.tile.rows))
        return replace(footprint, moments=Moments(first[0], expander.followers(second), expander.values))
    except _Unsuited:
        return footprint


def _finder(extreme: Node, candidates: list[Node], nodes: Sequence[Node]) -> Node | None:
    """The argmax or argmin that is the only reader of an extreme. Its operands are the term, that, and the position."""
    op, readers = operation(extreme), [node for node in nodes if result_of(extreme) in node.inputs.values()]
    if len(readers) != 1 or readers[0] not in candidates or (op.body, op.finish) != (ir.Var("a0"), None):
        return None
    finder = operation(readers[0])
    is_alike = finder.operands[0] == op.operands[0] and readers[0].inputs.items() >= extreme.inputs.items()
    return readers[0] if finder.name == f"arg{op.reducer}" and len(finder.operands) == 3 and is_alike else None


def _of_product(product: Node, rows: list[Node], nodes: Sequence[Node], stored: Container[str]) -> Moments:
    leaders = [node for node in rows if operation(node).reducer == "max"][-1:]
    sums = [node for node in rows if node not in leaders]
    op = operation(product)
    expander = _Expander(leaders, sums, nodes, stored, axis("row", op.row_count) // op.shape[-2])
    followers, left = expander.followers(sums), expander.operand(product, 0, op.layout)
    if len(left.coefficients) > 1 or expander.is_leader(left.coefficients[0]):
        raise _Unsuited
    return Moments(leaders[0] if leaders else None, followers, expander.values, left, tuple(expander.late))


def moved(sums: Sequence[ir.Expr], distance: ir.Expr) -> list[ir.Expr]:
    """The sums of the coefficients about a value that is `distance` further on."""
    found = list(sums)
    for done, k in itertools.product(range(len(sums)), reversed(range(len(sums) - 1))):  # Horner's scheme, repeated
        if k >= done:
            found[k] = ir.Binop("add", found[k], ir.Binop("mul", found[k + 1], distance))
    return found


class _Expander:
    """The series of values, about the only one of `leaders`, in a sweep that also takes the `sums` of `row`."""

    def __init__(
        self, leaders: list[Node], sums: Sequence[Node], nodes: Sequence[Node], stored: Container[str], row: Index
    ) -> None:
        self.stored, self.producers = stored, {result_of(node): node for node in nodes}
        self.sums, self.leader = set(map(result_of, sums)), result_of(leaders[0]) if leaders else None
        self.values: dict[str, Key] = {}
        self.known: dict[Key, Series] = {}
        self.formulas: dict[Hashable, str] = {}
        self.late: list[Key] = []
        self.dtype, self.is_max, self.row = F32, False, row
        self.term: ir.Expr | None = None
        if leaders:
            self._lead(*leaders)

    def _lead(self, leader: Node, *rivals: Node) -> None:
        op = operation(leader)
        is_mean = op.reducer == "add" and op.finish == ir.Binop("div", ir.Var("a0"), ir.lit(op.dtype, op.row_length))
        self.dtype, self.is_max = op.dtype, op.reducer == "max" and op.finish is None
        is_plain = op.body == ir.Var("a0") and op.dtype.is_float and op.dtype == op.term_type == op.dtype.register
        if rivals or not (is_plain and (is_mean or self.is_max)) or op.may_fail or not op.operands[0].buffer:
            raise _Unsuited
        if not (term := self.operand(leader, 0, op.layout.substitute(row=self.row))).is_fixed:
            raise _Unsuited
        self.term = term.coefficients[0]

    def followers(self, reductions: list[Node]) -> dict[Node, Series]:
        found = {node: self.body(node, operation(node).layout.substitute(row=self.row)) for node in reductions}
        followers = {node: series for node, series in found.items() if not series.is_fixed}
        for node, series in followers.items():
            if (operation(node).reducer, operation(node).term_type) != ("add", self.dtype):
                raise _Unsuited
            if series.factors or series.is_chosen:
                raise _Unsuited
            if self.is_max and not series.rate:  # terms may be infinitely far below, and only an exponential ends them
                raise _Unsuited
        return followers

    def body(self, node: Node, index: Index) -> Series:
        op = operation(node)
        operands = {operand_name(k): self.operand(node, k, index) for k in range(len(op.operands))}
        is_fixed = all(each.is_fixed and not self.is_leader(each.coefficients[0]) for each in operands.values())
        if is_fixed:
            return Series((op.body,))
        if op.may_fail or not all(operand.buffer for operand in op.operands):
            raise _Unsuited
        return self._expanded(op.body, operands)

    def operand(self, node: Node, position: int, at: Index) -> Series:
        op = operation(node)
        name = node.inputs.get(op.operands[position].buffer or "", "")
        key = name, operand_demand(op, position, Demand(at, 0)).index
        if key not in self.known:
            self.values[symbol := f"v{len(self.values)}"] = key
            series, producer = Series((ir.Var(symbol),)), self.producers.get(name)
            if name in self.sums or (self.sums and producer and self._is_late(producer, key[1])):
                series = series._replace(factors=(("mul", key),))
                self.late.append(key)
            elif producer and name != self.leader:
                is_map = operation(producer).kind == "map"
                found = self.body(producer, key[1] if is_map else operation(producer).layout)
                if not found.is_fixed and (name in self.stored or not is_map):
                    raise _Unsuited
                if found.is_fixed and is_map:  # what the user wrote twice is one value
                    symbol = self.formulas.setdefault(self._formula(producer, key[1]), symbol)
                series = found._replace(coefficients=(ir.Var(symbol), *found.coefficients[1:]))
            self.known[key] = series
        return self.known[key]

    def _formula(self, node: Node, index: Index) -> Hashable:
        op = operation(node)
        return op.body, *((each.dtype, self.operand(node, k, index)) for k, each in enumerate(op.operands))

    def _is_late(self, node: Node, index: Index) -> bool:
        """Whether a whole row shares the value, and it depends on one of the row's sums."""
        op = operation(node)
        if op.kind != "map" or "k" in index.axes:
            return False
        operands = [self.operand(node, k, index) for k in range(len(op.operands))]
        return any(each.factors for each in operands)

    def is_leader(self, expr: ir.Expr) -> bool:
        return isinstance(expr, ir.Var) and self.values[expr.name][0] == self.leader

    def _expanded(self, expr: ir.Expr, operands: dict[str, Series]) -> Series:
        if isinstance(expr, ir.Var):
            if self.is_leader(operands[expr.name].coefficients[0]):
                raise _Unsuited
            return operands[expr.name]
        ends = [operands[each.name].coefficients[0] if isinstance(each, ir.Var) else each for each in children(expr)]
        if isinstance(expr, ir.Binop) and expr.op == "sub" and all(isinstance(each, ir.Var) for each in ends):
            for sign, (term, other) in (-1, ends), (1, ends[::-1]):
                if term == self.term and self.is_leader(other):
                    return Series((ir.Binop("sub", *ends), ir.lit(self.dtype, sign)), centred=True)
        parts = [self._expanded(child, operands) for child in children(expr)]
        values = iter(part.coefficients[0] for part in parts)
        value = map_children(expr, lambda _: next(values))
        if all(part.is_fixed for part in parts):
            return Series((value,))
        series = self._combined(expr, parts)
        if sum(1 for _ in walk(series.coefficients[1:])) > LONGEST_SERIES:
            raise _Unsuited
        return series._replace(coefficients=(value, *series.coefficients[1:]))

    def _combined(self, expr: ir.Expr, parts: list[Series]) -> Series:
        """The rules of the algebra. The caller replaces the first coefficient."""
        op, a, b, zero = getattr(expr, "op", ""), parts[0], parts[-1], ir.lit(self.dtype, 0)
        if op == "pin":
            return a
        if isinstance(expr, ir.Select):
            return _chosen(a, parts[1], b, zero)
        if op == "is_nan":
            return Series(a.coefficients, a.rate, factors=a.factors, nan_of=a.coefficients[0])
        if op in ("mul", "div") and a.is_chosen and b.is_fixed:
            return a
        if op == "mul" and b.is_chosen and a.is_fixed:
            return b
        if any(part.is_chosen or part.nan_of for part in parts):
            raise _Unsuited
        if op == "neg":
            return a._replace(coefficients=tuple(ir.Unop(op, c) for c in a.coefficients))
        if op == "div" and b._replace(factors=()).is_fixed:
            factors = (*a.factors, *(("div" if how == "mul" else "mul", key) for how, key in b.factors))
            quotients = tuple(ir.Binop(op, c, b.coefficients[0]) for c in a.coefficients)
            is_late = isinstance(by := b.coefficients[0], ir.Var) and self.values[by.name] in self.late
            is_softmax = a.is_softmax and is_late and len(factors) == 1
            return Series(quotients, a.rate, a.centred and b.is_fixed, factors, is_softmax)
        if op == "exp" and a.centred and self.is_max and not self._varies(a.coefficients[1]):
            return Series(a.coefficients[:1], a.coefficients[1], is_softmax=a.coefficients[1] == ir.lit(self.dtype, -1))
        if op == "mul" and (count := len(a.coefficients) + len(b.coefficients) - 1) <= HIGHEST_POWER + 1:
            pairs = list(itertools.product(enumerate(a.coefficients), enumerate(b.coefficients)))
            powers: Iterator[list[ir.Expr]] = (
                [ir.Binop("mul", x, y) for (i, x), (j, y) in pairs if i + j == k] for k in range(count)
            )
            rate = _sum([each.rate for each in parts if each.rate]) if a.rate or b.rate else None
            centred = (a.centred and b.is_fixed) or (b.centred and a.is_fixed)
            return Series(tuple(map(_sum, powers)), rate, centred, a.factors + b.factors)
        if op in ("add", "sub") and (a.rate, a.factors) == (b.rate, b.factors):
            both = itertools.zip_longest(a.coefficients, b.coefficients, fillvalue=zero)
            return Series(tuple(ir.Binop(op, *pair) for pair in both), a.rate, factors=a.factors)
        raise _Unsuited

    def _varies(self, expr: ir.Expr) -> bool:
        return any("k" in self.values[each.name][1].axes for each in walk(expr) if isinstance(each, ir.Var))


def _chosen(test: Series, yes: Series, no: Series, zero: ir.Expr) -> Series:
    """A choice between a weight and 0: by a mask, once the weight has its factors, or by whether a softmax is NaN.

    The test for NaN comes before the factors do, so it would keep an infinite weight that they make NaN.
    """
    is_zeroed = yes.coefficients == (zero,)
    weight, other = (no, yes) if is_zeroed else (yes, no)
    if other.coefficients != (zero,) or len(weight.coefficients) > 1 or weight.kept:
        raise _Unsuited
    if test.is_fixed and weight.factors:
        return weight._replace(kept=ir.Unop("not", *test.coefficients) if is_zeroed else test.coefficients[0])
    if is_zeroed and test.nan_of == weight.coefficients[0] and weight.is_softmax and not weight.drops_nan:
        return weight._replace(drops_nan=True)
    raise _Unsuited


def _sum(terms: list[ir.Expr]) -> ir.Expr:
    return reduce(lambda a, b: ir.Binop("add", a, b), terms)
