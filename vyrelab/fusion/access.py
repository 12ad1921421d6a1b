"""Which elements a program touches, and from that, what must stand between two programs that share a buffer.

The analysis is sound: whatever it cannot follow becomes an unknown that may take any value.
"""

import itertools
import math
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from vyrelab.ir import syntax as ir
from vyrelab.ir.index import Index, axis, ceil_div
from vyrelab.ir.operators import WORD
from vyrelab.ir.types import LANES, U32, DType
from vyrelab.ir.typing_rules import type_of
from vyrelab.ir.walk import children, holds, walk

WORD_VALUES = 2**32
AXES = "xyz"


class Touch(NamedTuple):
    """A use of an element: `index`, modulo 2**32, in terms of the invocation ids and of unknowns.

    Only invocations below `bounds` make the access. If it is `certain`, all of them do.
    """

    index: Index  # type: ignore[assignment]  # hides tuple.index
    bounds: tuple[int, ...]
    kind: str
    certain: bool


class Sharing(IntEnum):
    """The widest circle within which an element is touched by more than one invocation."""

    ELEMENT = 0  # each invocation has one element of its own, so a register can stand for it
    INVOCATION = 1
    WORKGROUP = 2
    GRID = 3


def accesses_of(
    section: ir.Section, workgroup_size: ir.Extent, buffers: Mapping[str, ir.Buffer]
) -> dict[str, tuple[Touch, ...]]:
    analysis = _Analysis(section, workgroup_size, buffers)
    analysis.block(section.body, section.extent, True)
    return {name: tuple(dict.fromkeys(found)) for name, found in analysis.found.items()}


@lru_cache(maxsize=1 << 12)
def sharing(accesses: tuple[Touch, ...], workgroup_size: ir.Extent) -> Sharing:
    bounds = [max(1, *(access.bounds[k] for access in accesses)) for k in range(3)]
    ids = {name: axis(name, bound) for name, bound in zip(AXES, bounds, strict=True)}
    indices = [access.index.substitute(**ids) for access in accesses]
    if _has_one_owner(indices, {name for name, bound in zip(AXES, bounds, strict=True) if bound > 1}):
        plain = all(access.kind in ("load", "store") for access in accesses)
        alike = len(set(indices)) == 1 and set(indices[0].axes) <= set(AXES)
        return Sharing.ELEMENT if plain and alike else Sharing.INVOCATION
    counts = {f"w{name}": ceil_div(bound, size) for name, bound, size in zip(AXES, bounds, workgroup_size, strict=True)}
    split = {
        name: axis(f"w{name}", counts[f"w{name}"]) * size + axis(f"l{name}", min(size, bound))
        for name, size, bound in zip(AXES, workgroup_size, bounds, strict=True)
    }
    owners = {name for name, count in counts.items() if count > 1}
    within = _has_one_owner([index.substitute(**split) for index in indices], owners)
    return Sharing.WORKGROUP if within else Sharing.GRID


def overwrites(accesses: Sequence[Touch], count: int) -> bool:
    """Whether every element is written and none is read, so that the buffer need not be zeroed first."""

    def covers(access: Touch) -> bool:
        plain = all(term.inner is None and term.name in AXES for _, term in access.index.terms)
        dense = math.prod(access.index.axes.values()) == access.index.high - access.index.low + 1
        spans = access.index.low <= 0 and count <= access.index.high + 1
        return access.certain and plain and dense and spans and _has_one_owner([access.index], set(access.index.axes))

    return all(access.kind == "store" for access in accesses) and any(map(covers, accesses))


def _has_one_owner(indices: Sequence[Index], owners: set[str]) -> bool:
    """Whether the element tells the values of the `owners` axes, as a number tells its digits."""
    if not owners:
        return True
    digits = {tuple((k, term) for k, term in index.terms if term.name in owners) for index in indices}
    if len(digits) > 1 or len(terms := digits.pop()) < len(owners):
        return False
    rests = [index - Index(terms) for index in indices]
    span = max(rest.high for rest in rests) - min(rest.low for rest in rests)
    for k, term in reversed(terms):
        if abs(k) <= span:
            return False
        span += abs(k) * (term.extent - 1)
    return span < WORD_VALUES


class _Analysis:
    def __init__(self, section: ir.Section, workgroup_size: ir.Extent, buffers: Mapping[str, ir.Buffer]) -> None:
        self.extent, self.workgroup_size, self.buffers = section.extent, workgroup_size, buffers
        self.mutable = {element.name for element in walk(section) if isinstance(element, ir.Assign)}
        self.values: ChainMap[str, Index | None] = ChainMap()
        self.types: ChainMap[str, DType] = ChainMap()
        self.found: dict[str, list[Touch]] = {}
        self.serials = itertools.count()

    def unknown(self, extent: int = WORD_VALUES) -> Index:
        return axis(f"unknown{next(self.serials)}", extent)

    def declare(self, name: str, value: Index, typed_like: ir.Expr) -> None:
        self.types[name] = type_of(typed_like, self.types, self.buffers)
        self.values[name] = None if name in self.mutable else value

    def block(self, body: ir.Body, bounds: tuple[int, ...], certain: bool, loop: ir.Loop | None = None) -> None:
        self.values, self.types = self.values.new_child(), self.types.new_child()
        if loop:
            start, stop = self.index(loop.start), self.index(loop.stop)
            known = _fits(start) and _fits(stop)
            self.declare(
                loop.var, start + self.unknown(max(1, (stop - start).high)) if known else self.unknown(), loop.start
            )
        for statement in body:
            self.record(statement, bounds, certain)
            match statement:
                case ir.Let(name, value):
                    self.declare(name, self.index(value), value)
                case ir.If(cond, then, otherwise):
                    (inside, exact), (outside, exact_else) = (self.narrow(cond, side, bounds) for side in (True, False))
                    self.block(then, inside, certain and exact)
                    self.block(otherwise, outside, certain and exact_else)
                    if then and isinstance(then[-1], ir.Return) and not holds(otherwise, ir.Return):
                        bounds, certain = outside, certain and exact_else
                        continue
                case ir.Loop():
                    self.block(statement.body, bounds, False, statement)
                case ir.Block(inner) | ir.Region(_, inner):
                    self.block(inner, bounds, certain)
            certain = certain and not holds(statement, ir.Return)
        self.values, self.types = self.values.parents, self.types.parents

    def record(self, statement: ir.Stmt, bounds: tuple[int, ...], certain: bool) -> None:
        ids = {name: axis(name, max(1, bound)) for name, bound in zip(AXES, bounds, strict=True)}
        for element in (statement, *walk([child for child in children(statement) if isinstance(child, ir.Expr)])):
            if isinstance(element, ir.Load | ir.Store | ir.Atomic):
                index, kind = self.index(element.index).substitute(**ids), type(element).__name__.lower()
                if getattr(element, "wide", False):
                    index, kind = index * LANES + self.unknown(LANES), "wide " + kind
                self.found.setdefault(element.buffer, []).append(
                    Touch(index, bounds, kind, certain and min(bounds) > 0)
                )

    def narrow(self, cond: ir.Expr, outcome: bool, bounds: tuple[int, ...]) -> tuple[tuple[int, ...], bool]:
        """The bounds on the ids where `cond` has `outcome`, and whether that is all that it says."""
        exact = True
        for test in self.tests(cond, outcome):
            if test is None:
                exact = False
            else:
                bounds = tuple(
                    min(bound, test[1]) if name == test[0] else bound for name, bound in zip(AXES, bounds, strict=True)
                )
        return bounds, exact

    def tests(self, cond: ir.Expr, outcome: bool) -> Iterator[tuple[str, int] | None]:
        """Each thing that must hold: an id below a bound, or None for anything else."""
        match cond:
            case ir.Unop("not", operand):
                yield from self.tests(operand, not outcome)
            case ir.Binop(op, left, right) if op == ("and" if outcome else "or"):
                yield from itertools.chain(self.tests(left, outcome), self.tests(right, outcome))
            case ir.Binop("lt" | "le" | "gt" | "ge" as op, left, right):
                low, high = map(self.index, (left, right) if (op[0] == "l") == outcome else (right, left))
                is_id = len(low.terms) == 1 and low.terms[0][0] == 1 and low.terms[0][1].name in AXES
                if is_id and _fits(low) and _fits(high) and not high.terms:
                    yield low.terms[0][1].name, high.constant - low.constant + ((op[1] == "e") == outcome)
                else:
                    yield None
            case _:
                yield None

    def index(self, expr: ir.Expr) -> Index:
        match expr:
            case ir.Lit(dtype, value) if dtype in WORD:
                return Index((), value)
            case ir.Var(name):
                return self.values[name] or self.unknown()
            case ir.InvocationId(k):
                return axis(AXES[k], self.extent[k])
            case ir.WorkgroupId(k):
                return axis(AXES[k], self.extent[k]) // self.workgroup_size[k]
            case ir.LocalId(k):
                return axis(AXES[k], self.extent[k]) % self.workgroup_size[k]
            case ir.Cast(dtype, value) | ir.Bitcast(dtype, value) if dtype in WORD:
                if type_of(value, self.types, self.buffers) in WORD:
                    return self.index(value)
            case ir.Binop(op, left, right):
                result = self.arithmetic(
                    op, self.index(left), self.index(right), type_of(left, self.types, self.buffers)
                )
                return result if result.depth < 8 and result.high - result.low < WORD_VALUES else self.unknown()
        return self.unknown()

    def arithmetic(self, op: str, a: Index, b: Index, dtype: DType) -> Index:
        if op in ("add", "sub"):
            return a + b if op == "add" else a - b
        if op in ("mul", "and", "xor") and not a.terms:
            a, b = b, a
        if b.terms or dtype not in WORD:
            return self.unknown()
        n = b.constant
        if op == "mul" or (op == "shl" and 0 <= n < 32):
            return a * (n if op == "mul" else 1 << n)
        if op == "and" and 0 <= n < 2**31:
            return a % (n + 1) if not n & (n + 1) else self.unknown(n + 1)
        if op == "xor" and 0 <= n < 2**31:  # only the bits of n change
            block = 1 << n.bit_length()
            return a // block * block + self.unknown(block)
        if op in ("div", "floor_div", "shr") and _fits(a) and 0 < n < (32 if op == "shr" else 2**31):
            return a // (1 << n if op == "shr" else n)
        if op in ("rem", "mod") and 0 < n < 2**31 and (_fits(a) or dtype == U32):
            return a % n if _fits(a) else self.unknown(n)
        return self.unknown()


def _fits(index: Index) -> bool:
    """Whether the arithmetic cannot have wrapped, as u32 or as i32."""
    return index.low >= 0 and index.high < 2**31
