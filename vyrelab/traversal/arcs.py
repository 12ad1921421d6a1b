"""The arrays and tables that a graph is made of."""

import os
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray

from vyrelab.errors import LimitError
from vyrelab.traversal.automata import EVERY_KIND

T = TypeVar("T")
Words = NDArray[np.uint32]
Allowed = int | NDArray[np.bool_]  # a mask or, past 32 kinds, a flag for each class

MAX_NODES = 1 << 28
MAX_ARCS = (1 << 32) - 1
MASK_BITS = 32
ALL_KINDS = (1 << MASK_BITS) - 1
NO_SITE = np.uint32(MAX_ARCS)
CHUNK = 1 << 18
HOST_THREADS = min(32, os.cpu_count() or 1)


@dataclass(frozen=True, eq=False)
class KindSets:
    """Distinct sets of kinds, for graphs with more kinds than a mask has bits. Set k < kind count is kind k alone."""

    offsets: Words
    members: Words


@dataclass(frozen=True, eq=False)
class Arcs:
    """CSR arrays. `classes` holds a mask per arc, or with `kind_sets` the number of its set; None when untyped."""

    offsets: Words
    targets: Words
    classes: Words | None = None
    kind_sets: KindSets | None = None

    @property
    def node_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def arc_count(self) -> int:
        return len(self.targets)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of them all. It is the same on every machine."""
        digest = xxhash.xxh3_128(f"{self.node_count} {self.arc_count} {self.kind_sets is None}".encode())
        sets = () if self.kind_sets is None else (self.kind_sets.offsets, self.kind_sets.members)
        for array in self.offsets, self.targets, self.classes, *sets:
            if array is not None:
                digest.update(np.ascontiguousarray(array, "<u4").data)
        return digest.hexdigest()

    def sources(self) -> Words:
        return np.repeat(np.arange(self.node_count, dtype=np.uint32), np.diff(self.offsets))

    def classes_or_ones(self) -> Words:
        return np.broadcast_to(np.uint32(1), self.arc_count) if self.classes is None else self.classes

    def leaving(self, nodes: NDArray[np.integer[Any]]) -> tuple[Words, NDArray[np.intp]]:
        """The arcs out of these nodes: the source of each, and its position."""
        starts = self.offsets[nodes].astype(np.intp)
        degrees = self.offsets[nodes + 1] - starts
        return np.repeat(nodes.astype(np.uint32), degrees), ranges(starts, degrees)

    def allowing(self, kinds: int) -> Allowed:
        """The classes of arc that have any of these kinds, given with a bit for each."""
        if (sets := self.kind_sets) is None:
            return kinds & ALL_KINDS
        if kinds == EVERY_KIND:
            return np.ones(len(sets.offsets) - 1, bool)
        chosen = flags_of(kinds, len(sets.offsets) - 1)
        return np.logical_or.reduceat(chosen[sets.members], sets.offsets[:-1].astype(np.intp))

    def kinds_between(self, source: int, target: int) -> int:
        """The kinds of the arcs from one node to another, with a bit for each."""
        first, found = int(self.offsets[source]), 0
        arcs = first + np.flatnonzero(self.targets[first : self.offsets[source + 1]] == target)
        for value in self.classes_or_ones()[arcs].tolist():
            if (sets := self.kind_sets) is not None:
                value = sum(1 << kind for kind in sets.members[sets.offsets[value] : sets.offsets[value + 1]].tolist())
            found |= value
        return found

    def followed(self, allowed: Allowed, which: slice | NDArray[np.integer[Any]]) -> NDArray[np.bool_] | bool:
        """Whether each of these arcs is of an allowed kind: one bool where all are alike."""
        if self.classes is None:
            return bool(allowed & 1)
        return self.classes[which] & allowed != 0 if isinstance(allowed, int) else allowed[self.classes[which]]


class Edges(NamedTuple):
    """Edges as columns of numbers, with a row for each kind and site. An untyped edge is of kind 0."""

    sources: Words
    targets: Words
    kinds: Words
    sites: Words  # NO_SITE where there is none

    def take(self, rows: NDArray[Any]) -> "Edges":
        return Edges(*(column[rows] for column in self))


class Sites(NamedTuple):
    """The call sites of a graph: every edge of each kind that has some, sorted, and the sites' names."""

    edges: Edges
    names: pd.Index


class GraphParts(NamedTuple):
    """What a CsrGraph is made of. `origin` has headings and texts that say how it was read."""

    arcs: Arcs
    labels: pd.Index
    kinds: tuple[Hashable, ...] = ()
    directed: bool = True
    sites: Sites | None = None
    origin: tuple[tuple[str, str], ...] = ()


def check_size(node_count: int, arc_count: int = 0) -> None:
    for count, limit, what in (node_count, MAX_NODES, "nodes"), (arc_count, MAX_ARCS, "arcs"):
        if count > limit:
            raise LimitError(
                f"A graph of {count:,} {what} is past the limit of {limit:,}.",
                "Check the count; if it is right, take a part of the graph.",
            )


def in_parallel(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    items = list(items)
    if len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(HOST_THREADS) as pool:
        return list(pool.map(work, items))


def slices(count: int, size: int = CHUNK) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def bits_of(flags: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def flags_of(bits: int, count: int) -> NDArray[np.bool_]:
    packed = (bits & ((1 << count) - 1)).to_bytes(count // 8 + 1, "little")
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=count, bitorder="little").view(bool)


def ranges(starts: NDArray[np.integer[Any]], sizes: NDArray[np.intp]) -> NDArray[np.intp]:
    """The ranges of these starts and sizes, one after another."""
    return np.repeat(starts - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())


def arc_kinds(arcs: Arcs, which: slice | NDArray[np.intp] = slice(None)) -> tuple[NDArray[np.intp], Words]:
    """A pair for each kind of each of these arcs, in that order: the arc's place among them, and the kind's number."""
    classes: NDArray[Any] = arcs.classes_or_ones()[which]
    if (sets := arcs.kind_sets) is None:  # the distinct masks make a table like that of the sets
        classes, masks = pd.factorize(classes)
        owners, bits = np.nonzero(np.unpackbits(masks.astype("<u4").view(np.uint8), bitorder="little").reshape(-1, 32))
        sets = KindSets(owners.searchsorted(np.arange(len(masks) + 1)).astype(np.uint32), bits.astype(np.uint32))
    sizes = np.diff(sets.offsets).astype(np.intp)[classes]
    return np.repeat(np.arange(len(sizes)), sizes), sets.members[ranges(sets.offsets[classes], sizes)]
