"""Edges in any order -> sorted CSR arrays.

An edge is packed into one 64-bit key (source, target, tag), because NumPy sorts plain integers with SIMD, many times
faster than it can sort indices. NumPy releases the GIL, so every pass runs in chunks on a thread pool.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyrelab.traversal.arcs import (
    CHUNK,
    HOST_THREADS,
    MASK_BITS,
    Arcs,
    KindSets,
    Words,
    arc_kinds,
    check_size,
    in_parallel,
    slices,
)

Keys = NDArray[np.uint64]


def from_kinds(
    node_count: int, sources: Words, targets: Words, kinds: Words | None = None, kind_count: int = 0, *, mirror: bool
) -> Arcs:
    """Arcs from edges that have one numbered kind each. Duplicates merge, and `mirror` adds every edge's opposite."""
    pairs, kinds = _sorted_pairs(node_count, sources, targets, kinds, mirror)
    if kinds is not None and kind_count > MASK_BITS:
        rows = _rows(node_count, pairs, None)
        return Arcs(rows.offsets, rows.targets, *_kind_sets(pairs, kinds, kind_count))
    return _rows(node_count, pairs, None if kinds is None else np.left_shift(np.uint32(1), kinds, out=kinds))


def transpose(arcs: Arcs) -> Arcs:
    """Every arc turned round. The arc count, the classes and their table stay the same."""
    pairs, classes = _sorted_pairs(arcs.node_count, arcs.targets, arcs.sources(), arcs.classes, mirror=False)
    rows = _rows(arcs.node_count, pairs, None, merge=False)
    return Arcs(rows.offsets, rows.targets, classes, arcs.kind_sets)


def with_opposites(arcs: Arcs, kind_count: int) -> Arcs:
    """The union with the transpose. Opposite arcs pool their kinds, so a table of kind sets is made anew."""
    if arcs.kind_sets is None:
        return _rows(arcs.node_count, *_sorted_pairs(arcs.node_count, arcs.sources(), arcs.targets, arcs.classes, True))
    arc, kinds = arc_kinds(arcs)
    return from_kinds(arcs.node_count, arcs.sources()[arc], arcs.targets[arc], kinds, kind_count, mirror=True)


def with_inverses(arcs: Arcs, kind_count: int) -> Arcs:
    """The union with the transpose, where an arc of kind k turned round is of kind `kind_count` + k."""
    arc, kinds = arc_kinds(arcs)
    ends = arcs.sources()[arc], arcs.targets[arc]
    columns = np.concatenate(ends), np.concatenate(ends[::-1]), np.concatenate([kinds, kinds + np.uint32(kind_count)])
    return from_kinds(arcs.node_count, *columns, 2 * kind_count, mirror=False)


def _sorted_pairs(
    node_count: int, sources: Words, targets: Words, tags: Words | None, mirror: bool
) -> tuple[Keys, Words | None]:
    """`source << node_count.bit_length() | target` for each edge, sorted and then by tag, and the tags to match."""
    node_bits = node_count.bit_length()
    ways = [(sources, targets), (targets, sources)] if mirror else [(sources, targets)]
    room = 64 - 2 * node_bits
    tag_bits = 0 if tags is None else int(tags.max(initial=0)).bit_length()
    if tags is not None and tag_bits > room:
        distinct = np.unique(tags)
        if len(distinct) <= 1 << room:  # wide masks, but few of them: their ranks fit
            ranks = np.searchsorted(distinct, tags).astype(np.uint32)
            pairs, sorted_ranks = _sorted_pairs(node_count, sources, targets, ranks, mirror)
            return pairs, distinct[sorted_ranks]
        pairs, tags = _pack(ways, None, node_bits, 0), np.tile(tags, len(ways))
        order = np.lexsort((tags, pairs))
        return pairs[order], tags[order]

    keys = _pack(ways, tags, node_bits, tag_bits)
    _sort(keys)
    if tags is None:
        return keys, None
    sorted_tags = np.empty(len(keys), np.uint32)

    def unpack(part: slice) -> None:
        sorted_tags[part] = keys[part] & ((1 << tag_bits) - 1)
        keys[part] >>= tag_bits

    in_parallel(unpack, slices(len(keys)))
    return keys, sorted_tags


def _pack(ways: list[tuple[Words, Words]], tags: Words | None, node_bits: int, tag_bits: int) -> Keys:
    keys = np.empty((len(ways), len(ways[0][0])), np.uint64)

    def pack(part: slice) -> None:
        for key, (high, low) in zip(keys[:, part], ways, strict=True):
            key[:] = high[part]
            key <<= node_bits
            key |= low[part]
            if tags is not None:
                key <<= tag_bits
                key |= tags[part]

    in_parallel(pack, slices(keys.shape[1]))
    return keys.reshape(-1)


def _sort(keys: Keys) -> None:
    """Sort in place: halve by selection, as quicksort would, until each thread has a piece to sort."""

    def halve(piece: Keys) -> tuple[Keys, Keys]:
        middle = len(piece) // 2
        piece.partition(middle)
        return piece[:middle], piece[middle:]

    pieces = [keys]
    while len(pieces) < HOST_THREADS and len(pieces[0]) > CHUNK:
        pieces = [half for halves in in_parallel(halve, pieces) for half in halves]
    in_parallel(np.ndarray.sort, pieces)


def _run_starts(values: NDArray[Any]) -> NDArray[np.bool_]:
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def _rows(node_count: int, pairs: Keys, masks: Words | None, merge: bool = True) -> Arcs:
    """CSR from sorted pairs. With `merge`, equal pairs become one arc with all their masks."""
    node_bits = node_count.bit_length()
    offsets = np.zeros(node_count + 1, np.uint32)

    def compress(part: slice) -> tuple[Words, Words | None]:
        kept, kept_masks = pairs[part], None if masks is None else masks[part]
        if merge:
            first = _run_starts(kept)
            kept = kept[first]
            if kept_masks is not None:
                kept_masks = np.bitwise_or.reduceat(kept_masks, np.flatnonzero(first))
        rows = kept >> node_bits
        starts = np.flatnonzero(_run_starts(rows))
        offsets[rows[starts] + 1] = np.diff(starts, append=len(rows))
        return kept.astype(np.uint32) & np.uint32((1 << node_bits) - 1), kept_masks

    # Chunks begin where rows do, so no two threads count the same row.
    cuts = np.unique(np.searchsorted(pairs, pairs[::CHUNK] >> node_bits << node_bits)).tolist() or [0]
    targets, merged = zip(*in_parallel(compress, map(slice, cuts, [*cuts[1:], len(pairs)])), strict=True)
    check_size(node_count, sum(map(len, targets)))
    np.cumsum(offsets, dtype=np.uint32, out=offsets)
    return Arcs(offsets, np.concatenate(targets), None if masks is None else np.concatenate(merged))


def _kind_sets(pairs: Keys, kinds: Words, kind_count: int) -> tuple[Words, KindSets]:
    """Number the distinct sets of kinds among runs of equal pairs. Sets of one size are compared as rows of bytes."""
    first = _run_starts(pairs)
    distinct = first | _run_starts(kinds)
    kinds, starts = kinds[distinct], np.flatnonzero(first[distinct])
    sizes, classes = np.diff(starts, append=len(kinds)), kinds[starts]
    tables = [np.arange(kind_count, dtype=np.uint32)[:, None]]
    several = np.flatnonzero(sizes > 1)
    for size in np.unique(sizes[several]).tolist():
        arcs = several[sizes[several] == size]
        sets = kinds[starts[arcs, None] + np.arange(size)]
        _, examples, numbers = np.unique(sets.view(f"V{4 * size}").ravel(), return_index=True, return_inverse=True)
        classes[arcs] = numbers + sum(map(len, tables))
        tables.append(sets[examples])
    set_sizes = np.concatenate([[0], *(np.full(len(table), table.shape[1]) for table in tables)])
    return classes, KindSets(np.cumsum(set_sizes).astype(np.uint32), np.concatenate(tables, axis=None))
