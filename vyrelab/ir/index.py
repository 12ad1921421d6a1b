"""Symbolic integer indices: sums of bounded terms, kept in one normal form so that equal maps compare equal.

Views, broadcasts and the layout of threads are all such indices. Fusion proves its facts by composing them:
softmax is one kernel because `(row * 4096 + column) // 4096` simplifies to `row`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from vyrelab.ir.types import LANES

DIGIT, CLAMP, GUARD = "//", "clamp", "guard"
CLAMPS = (CLAMP, GUARD)


@dataclass(frozen=True, order=True)
class Term:
    """An integer in [0, extent): a named axis, the DIGIT `inner // divisor % extent`, or the CLAMP of `inner`.

    A GUARD is a clamp that only keeps a load in range: where it changes `inner`, the element is not used.
    """

    name: str
    extent: int
    inner: Index | None = None
    divisor: int = 1

    @property
    def wraps(self) -> bool:
        """Whether a digit's `% extent` does anything."""
        return self.inner is not None and self.inner.high // self.divisor >= self.extent

    def __str__(self) -> str:
        if self.inner is None:
            return self.name
        if self.name in CLAMPS:
            return f"{self.name}({self.inner}, 0, {self.extent - 1})"
        text = str(self.inner) if " " not in str(self.inner) else f"({self.inner})"
        if self.divisor > 1:
            text += f" // {self.divisor}"
        return f"{text} % {self.extent}" if self.wraps else text


@dataclass(frozen=True, order=True)
class Index:
    """`constant + sum(coefficient * term)`, the largest coefficient first.

    >>> row, column = axis("row", 8), axis("column", 100)
    >>> print((row * 100 + column) // 100, (row * 100 + column) % 50, sep="; ")
    row; column % 50
    """

    terms: tuple[tuple[int, Term], ...] = ()
    constant: int = 0

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.terms, self.constant)  # a cached hash is good for one process only

    @cached_property
    def _hash(self) -> int:
        return hash((self.terms, self.constant))

    @cached_property
    def low(self) -> int:
        return self.constant + sum(min(0, k * (term.extent - 1)) for k, term in self.terms)

    @cached_property
    def high(self) -> int:
        return self.constant + sum(max(0, k * (term.extent - 1)) for k, term in self.terms)

    @cached_property
    def axes(self) -> Mapping[str, int]:
        """The extent of each named axis that this depends on."""
        found: dict[str, int] = {}
        for _, term in self.terms:
            found |= {term.name: term.extent} if term.inner is None else term.inner.axes
        return found

    @cached_property
    def depth(self) -> int:
        return max((1 + term.inner.depth for _, term in self.terms if term.inner), default=0)

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other)
        return _normalised(self.terms + other.terms, self.constant + other.constant)

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, factor: int) -> Index:
        return _normalised([(k * factor, term) for k, term in self.terms], self.constant * factor)

    def __floordiv__(self, divisor: int) -> Index:
        return _divmod(self, divisor)[0]

    def __mod__(self, divisor: int) -> Index:
        return _divmod(self, divisor)[1]

    def clamped(self, extent: int, name: str = CLAMP) -> Index:
        """The nearest value in [0, extent). A GUARD may give the same lane of the nearest vector instead."""
        if self.low >= 0 and self.high < extent:
            return self
        if self.high <= 0 or self.low >= extent - 1:
            return Index((), 0 if self.high <= 0 else extent - 1)
        if name == GUARD and math.gcd(extent, *(k for k, _ in self.terms)) % LANES == 0:
            return (self // LANES).clamped(extent // LANES, name) * LANES + self.constant % LANES
        return _single(Term(name, extent, self))

    def substitute(self, **bindings: Index) -> Index:
        return _substitute(self, tuple(bindings.items()))

    def evaluate(self, lookup: Callable[[Term], Any]) -> Any:
        """The value, given an integer or an int64 array for each named axis."""
        total: Any = self.constant
        for k, term in self.terms:
            if term.inner is None:
                value = lookup(term)
            elif term.name in CLAMPS:
                value = np.clip(term.inner.evaluate(lookup), 0, term.extent - 1)
            else:
                value = term.inner.evaluate(lookup) // term.divisor % term.extent
            total = total + k * value
        return total

    def __str__(self) -> str:
        parts = []
        for k, term in self.terms:
            factor = f"({term})" if term.name == DIGIT else term
            parts.append((k, str(term) if abs(k) == 1 else f"{abs(k)} * {factor}"))
        if self.constant or not parts:
            parts.append((self.constant, str(abs(self.constant))))
        parts.sort(key=lambda part: part[0] < 0)
        return " ".join(f"{'-' if k < 0 else '+'} {text}" for k, text in parts).removeprefix("+ ")


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


@lru_cache(maxsize=1 << 12)
def axis(name: str, extent: int) -> Index:
    return _single(Term(name, extent))


def total(parts: Iterable[Index], constant: int = 0) -> Index:
    return sum(parts, Index((), constant))


def never_equal(a: Index, b: Index) -> bool:
    """Whether two indices are sure to differ, whatever values each one's axes take."""
    step = math.gcd(*(k for k, _ in (*a.terms, *b.terms)))
    return a.high < b.low or b.high < a.low or bool(step and (a.constant - b.constant) % step)


@lru_cache(maxsize=1 << 12)
def row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))


def unravel(flat: Index, shape: Sequence[int]) -> list[Index]:
    return [flat // stride % extent for stride, extent in zip(row_major_strides(tuple(shape)), shape, strict=True)]


@lru_cache(maxsize=1 << 12)
def strided(flat: Index, shape: tuple[int, ...], strides: tuple[int, ...], offset: int = 0) -> Index:
    """Where element `flat` of a view lies. Axes that continue each other are joined first, to save divisions."""
    runs: list[tuple[int, int]] = []
    for extent, stride in zip(shape, strides, strict=True):
        if runs and runs[-1][1] == stride * extent:
            runs[-1] = runs[-1][0] * extent, stride
        elif extent != 1:
            runs.append((extent, stride))
    coordinates = unravel(flat, [extent for extent, _ in runs])
    return total((coordinate * stride for coordinate, (_, stride) in zip(coordinates, runs, strict=True)), offset)


def _single(term: Term) -> Index:
    return Index(((1, term),)) if term.extent > 1 else Index()


def _normalised(terms: Iterable[tuple[int, Term]], constant: int) -> Index:
    merged: dict[Term, int] = {}
    for k, term in terms:
        merged[term] = merged.get(term, 0) + k
    digits = [term for term, k in merged.items() if term.name == DIGIT and k]
    for low in digits:
        for high in digits:  # two neighbouring digits of one number are one wider digit
            adjacent = high.inner == low.inner and high.divisor == low.divisor * low.extent
            if adjacent and low.inner and merged[high] == merged[low] * low.extent:
                joined = _digit(low.inner, low.divisor, low.extent * high.extent) * merged[low]
                return _normalised([(k, t) for t, k in merged.items() if t not in (low, high)], constant) + joined
    ordered = sorted(((k, term) for term, k in merged.items() if k), key=lambda pair: (-abs(pair[0]), pair))
    return Index(tuple(ordered), constant)


def _digit(inner: Index, divisor: int, extent: int) -> Index:
    """`inner // divisor % extent`, for an `inner` that is never negative."""
    if divisor == 1 and inner.high < extent:
        return inner
    return _single(Term(DIGIT, min(extent, inner.high // divisor + 1), inner, divisor))


def _split(index: Index, divisor: int) -> tuple[Index, Index]:
    """`whole` and `rest`, where index = whole * divisor + rest and the least value of `rest` is in [0, divisor)."""
    rest = Index(tuple((k, term) for k, term in index.terms if k % divisor), index.constant)
    carry = rest.low // divisor
    whole = Index(tuple((k // divisor, term) for k, term in index.terms if not k % divisor), carry)
    return whole, rest - carry * divisor


@lru_cache(maxsize=1 << 14)
def _divmod(index: Index, divisor: int) -> tuple[Index, Index]:
    whole, rest = _split(index, divisor)
    if rest.high < divisor:
        return whole, rest
    factor = divisor
    for k, _ in rest.terms:  # (4 * t + lane) // 64 is t // 16, which leaves the four lanes visibly adjacent
        if (factor := math.gcd(factor, k)) == 1:
            break
        coarse, fine = _split(rest, factor)
        if fine.high < factor:
            quotient, remainder = _divmod(coarse, divisor // factor)
            return whole + quotient, remainder * factor + fine
    k, term = rest.terms[0]
    lone_digit = len(rest.terms) == 1 and k == 1 and not rest.constant and term.name == DIGIT
    if lone_digit and term.inner and (not term.wraps or term.extent % divisor == 0):
        quotient = _digit(term.inner, term.divisor * divisor, ceil_div(term.extent, divisor))
        return whole + quotient, _digit(term.inner, term.divisor, divisor)
    quotient = whole + _digit(rest, divisor, rest.high + 1)
    is_rolled = (len(rest.terms), k, term.name, term.divisor, term.extent) == (1, 1, DIGIT, 1, divisor)
    if is_rolled and term.inner and term.inner.constant:  # a roll of a roll is one roll
        return quotient, (term.inner + rest.constant) % divisor
    return quotient, _digit(rest, 1, divisor)


@lru_cache(maxsize=1 << 14)
def _substitute(index: Index, bindings: tuple[tuple[str, Index], ...]) -> Index:
    lookup, parts = dict(bindings), []
    for k, term in index.terms:
        if term.inner is None:
            part = lookup.get(term.name) or _single(term)
        elif term.name in CLAMPS:
            part = _substitute(term.inner, bindings).clamped(term.extent, term.name)
        else:
            part = _substitute(term.inner, bindings) // term.divisor
            part = part % term.extent if term.wraps else part
        parts.append(part * k)
    return _shared(total(parts, index.constant))


@lru_cache(maxsize=1 << 14)
def _shared(index: Index) -> Index:
    """One object for equal indices, as sets compare identical objects much faster."""
    return index
