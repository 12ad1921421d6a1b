"""Small tools for writing IR from Python."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from vyrelab.errors import LimitError
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import CLAMPS, Index, Term, axis
from vyrelab.ir.types import I32, LANES, U32
from vyrelab.ir.walk import children, map_children


def add(left: ir.Expr, right: ir.Expr | int) -> ir.Expr:
    right = ir.u32(right) if isinstance(right, int) else right
    return left if right == ir.u32(0) else right if left == ir.u32(0) else ir.Binop("add", left, right)


def mul(left: ir.Expr, factor: int) -> ir.Expr:
    if isinstance(left, ir.Lit):
        return ir.u32(left.value * factor)
    return left if factor == 1 else ir.Binop("mul", left, ir.u32(factor))


def digits(value: ir.Expr, base: int, count: int) -> tuple[ir.Expr, ir.Expr]:
    """The low and the high digit of a value that is below `count`."""
    if base in (1, count):
        return (ir.u32(0), value) if base == 1 else (value, ir.u32(0))
    return ir.Binop("rem", value, ir.u32(base)), ir.Binop("div", value, ir.u32(base))


def below(left: ir.Expr, bound: int) -> ir.Expr:
    return ir.Binop("lt", left, ir.u32(bound))


def both(left: ir.Expr | None, right: ir.Expr | None) -> ir.Expr | None:
    """A conjunction, in which None is true."""
    return ir.Binop("and", left, right) if left and right else left or right


def pairwise(reducer: str, parts: list[ir.Expr]) -> ir.Expr:
    half = len(parts) // 2
    return ir.Binop(reducer, pairwise(reducer, parts[:half]), pairwise(reducer, parts[half:])) if half else parts[0]


class Lanes(NamedTuple):
    """An expression with a value for each of a thread's four lanes: a vector, or a scalar that they share."""

    expr: ir.Expr
    is_vector: bool = False

    @property
    def vector(self) -> ir.Expr:
        return self.expr if self.is_vector else ir.Pack((self.expr,))

    def lane(self, position: int) -> ir.Expr:
        if isinstance(self.expr, ir.Pack):
            return self.expr.parts[position % len(self.expr.parts)]
        return ir.Lane(self.expr, position) if self.is_vector else self.expr

    @staticmethod
    def of(parts: list[ir.Expr]) -> Lanes:
        if isinstance(first := parts[0], ir.Lane) and parts == [ir.Lane(first.value, k) for k in range(LANES)]:
            return Lanes(first.value, True)
        return Lanes(parts[0]) if len(set(parts)) == 1 else Lanes(ir.Pack(tuple(parts)), True)


def over_lanes(body: ir.Expr, operands: Mapping[str, Lanes]) -> Lanes:
    """The scalar expression `body`, applied lane by lane. What all lanes share is computed once."""
    if isinstance(body, ir.Var):
        return operands[body.name]
    parts = [over_lanes(child, operands) for child in children(body)]
    is_vector = any(part.is_vector for part in parts)
    replacements = iter(part.vector if is_vector else part.expr for part in parts)
    return Lanes(map_children(body, lambda _: next(replacements)), is_vector)


class Writer:
    """A collector of statements, which gives each index computation one name for as long as it is in scope."""

    def __init__(self) -> None:
        self._statements: list[ir.Stmt] = []
        self._counts: dict[str, int] = {}
        self._names: set[str] = set()
        self._known: ChainMap[Hashable, ir.Expr] = ChainMap()

    @property
    def body(self) -> ir.Body:
        return tuple(self._statements)

    def write(self, *statements: ir.Stmt) -> None:
        self._statements += statements

    def fresh(self, hint: str) -> str:
        name = hint
        while name in self._names:
            self._counts[hint] = self._counts.get(hint, 0) + 1
            name = f"{hint}_{self._counts[hint]}"
        self._names.add(name)
        return name

    def let(self, hint: str, value: ir.Expr, source: ir.Source | None = None) -> ir.Var:
        self.write(ir.Let(name := self.fresh(hint), value, source=source))
        return ir.Var(name)

    @contextmanager
    def _nested(self, close: Callable[[ir.Body], ir.Stmt]) -> Iterator[None]:
        outer, self._statements, self._known = self._statements, [], self._known.new_child()
        yield
        outer.append(close(self.body))
        self._statements, self._known = outer, self._known.parents

    @contextmanager
    def when(self, cond: ir.Expr | None) -> Iterator[None]:
        if cond is None:
            yield
        else:
            with self._nested(lambda body: ir.If(cond, body)):
                yield

    @contextmanager
    def loop(self, hint: str, count: ir.Expr | int) -> Iterator[ir.Expr]:
        name = self.fresh(hint)
        with self._nested(lambda body: ir.Loop(name, ir.u32(0), add(ir.u32(0), count), body)):
            yield ir.Var(name)

    def only_below(self, hint: str, count: int) -> Index:
        """The invocation's id, as an axis of `count`. Those past it return."""
        position = self.let(hint, ir.InvocationId(0))
        self.write(ir.If(ir.Unop("not", below(position, count)), (ir.Return(),)))
        return axis(position.name, count)

    def index(self, index: Index) -> ir.Expr:
        """`index` in wrapping u32 arithmetic. Its axes are variables of the same names."""
        result: ir.Expr = ir.u32(0)
        for k, term in index.terms:
            result = add(result, mul(self._term(term), k)) if k > 0 else result
        result = add(result, max(index.constant, 0))
        for k, term in index.terms:
            result = ir.Binop("sub", result, mul(self._term(term), -k)) if k < 0 else result
        return ir.Binop("sub", result, ir.u32(-index.constant)) if index.constant < 0 else result

    def vector_of(self, buffer: str, index: Index) -> ir.Expr:
        """A vector of a buffer that does not change while this is in scope."""
        if (buffer, index) not in self._known:
            self._known[buffer, index] = self.let(buffer, ir.Load(buffer, self.index(index), True, True))
        return self._known[buffer, index]

    def _term(self, term: Term) -> ir.Expr:
        if term.inner is None:
            return ir.Var(term.name)
        if term not in self._known:
            value = self.index(term.inner)
            if term.inner.high >= (2**31 if term.name in CLAMPS else 2**32) or term.inner.low < -(2**31):
                raise LimitError(f"The index {term.inner} does not fit in 32 bits.", "Work on smaller pieces.")
            if term.name in CLAMPS:
                value = ir.Cast(U32, ir.Binop("max", ir.Cast(I32, value), ir.Lit(I32, 0)))
                value = ir.Binop("min", value, ir.u32(term.extent - 1))
            else:
                value = ir.Binop("div", value, ir.u32(term.divisor)) if term.divisor > 1 else value
                value = ir.Binop("rem", value, ir.u32(term.extent)) if term.wraps else value
            self._known[term] = self.let("at", value)
        return self._known[term]
