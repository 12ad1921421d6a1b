"""Columns of labels to the distinct labels and positions among them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vyrelab.errors import InputError, InputTypeError
from vyrelab.traversal.arcs import Words, check_size, in_parallel, slices
from vyrelab.traversal.labels import as_index, narrowed
from vyrelab.traversal.libraries import pa, pc

_BUCKETS = 64
_PIECE = 1 << 16  # so that a position in a piece takes 16 bits


def encode(columns: Mapping[str, Any]) -> tuple[pd.Index, list[Words]]:
    """The distinct labels of all the columns, sorted if they can be, and each column as positions among them."""
    indexes = {what: as_index(values, what) for what, values in columns.items()}
    filled = [index for index in indexes.values() if len(index)]
    if not filled:
        return pd.RangeIndex(0), [np.empty(0, np.uint32) for _ in indexes]
    if all(index.dtype.kind in "iu" and not index.hasnans for index in filled):
        chunks = [_chunks(index) for index in indexes.values()]
        low = min(int(chunk.min()) for column in chunks for chunk in column)
        high = max(int(chunk.max()) for column in chunks for chunk in column)
        if high - low < 2 * sum(map(len, filled)) and high < 1 << 63:
            return _encode_dense(chunks, low, high)
    if all(_is_arrow_text(index) for index in filled):
        return _encode_text([_chunks(index) for index in indexes.values()])

    codes, distinct = zip(*(_factorize(index, what) for what, index in indexes.items()), strict=True)
    parts = [part for part in distinct if len(part)]
    if len({part.dtype for part in parts}) > 1:
        parts = [part.astype(object) for part in parts]
    joined = pd.concat([pd.Series(part, dtype=part.dtype) for part in parts])
    numbers, labels = _factorize(pd.Index(joined, dtype=joined.dtype, tupleize_cols=False), "labels")
    check_size(len(labels))
    labels = narrowed(labels) if labels.dtype == object else labels
    with suppress(TypeError):  # labels with no order stay in order of appearance
        order = labels.argsort()
        labels, numbers = labels[order], np.argsort(order)[numbers]
    tables = np.split(numbers.astype(np.uint32), np.cumsum([len(part) for part in distinct[:-1]], dtype=int))
    return labels.rename(None), [table[code] for table, code in zip(tables, codes, strict=True)]


def _factorize(index: pd.Index, what: str) -> tuple[np.ndarray, pd.Index]:
    try:
        codes, distinct = index.factorize()
    except TypeError as error:
        raise InputTypeError(f"The {what} cannot be labels: {error}.", "Use numbers, text or tuples.") from None
    if len(codes) and codes.min() < 0:
        raise InputError(
            f"The {what} have a missing value at position {codes.argmin()}.",
            "Drop or fill such rows. If it was text such as NA, read it with keep_default_na=False, or read_graph.",
        )
    assert isinstance(distinct, pd.Index)
    distinct = distinct.astype(distinct.categories.dtype) if isinstance(distinct, pd.CategoricalIndex) else distinct
    return codes, pd.Index(pa.array(distinct).to_pandas()) if isinstance(distinct.dtype, pd.ArrowDtype) else distinct


def _chunks(index: pd.Index) -> list[Any]:
    """A column in pieces that fit the cache, with no copy: NumPy arrays of integers, or pyarrow arrays of text."""
    if not isinstance(index.array, pd.arrays.ArrowExtensionArray):
        parts = [index.to_numpy()]
    else:
        parts = pa.chunked_array(pa.array(index.array)).chunks
        parts = [part.to_numpy() for part in parts] if index.dtype.kind in "iu" else parts
    return [part[at] for part in parts for at in slices(len(part), _PIECE)]


def _outputs(columns: Sequence[list[Any]]) -> tuple[list[Words], list[Any], list[Words]]:
    """Room for each column's positions, the chunks of all columns, and the part of that room for each chunk."""
    codes, outputs = [np.empty(sum(map(len, column)), np.uint32) for column in columns], []
    for column, code in zip(columns, codes, strict=True):
        outputs += np.split(code, np.cumsum([len(chunk) for chunk in column], dtype=int))[:-1]
    return codes, [chunk for column in columns for chunk in column], outputs


def _encode_dense(columns: Sequence[list[np.ndarray]], low: int, high: int) -> tuple[pd.Index, list[Words]]:
    """Encode integers in a narrow range with no hashing or sorting: mark those present, and count them off."""
    present = np.zeros((high - low) // 128 * 128 + 128, bool)
    codes, chunks, outputs = _outputs(columns)
    pieces = list(zip(chunks, outputs, strict=True))

    def mark(piece: tuple[np.ndarray, Words]) -> None:
        present[np.subtract(piece[0], low, dtype=np.int64, casting="unsafe")] = True

    def rank(piece: tuple[np.ndarray, Words]) -> None:
        values = np.subtract(piece[0], low, dtype=np.int64, casting="unsafe")
        if len(labels) > high - low:  # no gaps
            piece[1][:] = values
            return
        offsets = within.take(values, mode="wrap")  # the fastest mode
        values >>= 7
        np.add(before.take(values, mode="wrap"), offsets, out=piece[1])

    in_parallel(mark, pieces)
    labels = np.flatnonzero(present)
    check_size(len(labels))
    # A rank in two parts, before its run of 128 and within it, keeps the tables small enough for the cache.
    before, within = labels.searchsorted(np.arange(0, len(present), 128)).astype(np.uint32), present.view(np.uint8)
    within[labels] = np.arange(len(labels)) - before[labels >> 7]
    in_parallel(rank, pieces)
    return pd.Index(labels + low), codes


def _is_arrow_text(index: pd.Index) -> bool:
    return isinstance(index.array, pd.arrays.ArrowExtensionArray) and index.dtype.type is str and not index.hasnans


def _encode_text(columns: Sequence[list[Any]]) -> tuple[pd.Index, list[Words]]:
    """Encode text a bucket of labels at a time: one table of them all would miss the cache at every cell."""
    codes, pieces, outputs = _outputs(columns)
    if len({piece.type for piece in pieces}) > 1 or sum(piece.nbytes for piece in pieces) >= 1 << 31:
        pieces = [piece.cast(pa.large_string()) for piece in pieces]
    texts, orders, bounds = zip(*in_parallel(_by_bucket, pieces), strict=True)

    def encode_bucket(bucket: int) -> Any:
        """Its distinct labels. The cells' positions among them go to `outputs`, still in the order of `texts`."""
        spans = [slice(bound[bucket], bound[bucket + 1]) for bound in bounds]
        found = pa.concat_arrays([text[span] for text, span in zip(texts, spans, strict=True)]).dictionary_encode()
        numbers = found.indices.to_numpy()
        for output, span in zip(outputs, spans, strict=True):
            output[span], numbers = numbers[: span.stop - span.start], numbers[span.stop - span.start :]
        return found.dictionary

    distinct = in_parallel(encode_bucket, range(_BUCKETS))
    firsts, labels = np.cumsum([0, *map(len, distinct[:-1])]), pa.concat_arrays(distinct)
    check_size(len(labels))
    order, ranks = pc.sort_indices(labels).to_numpy(), np.empty(len(labels), np.uint32)
    ranks[order] = np.arange(len(labels), dtype=np.uint32)

    def rank(at: int) -> None:
        outputs[at][orders[at]] = ranks[outputs[at] + np.repeat(firsts, np.diff(bounds[at]))]

    in_parallel(rank, range(len(outputs)))
    return pd.Index(labels.take(order).to_pandas()), codes


def _by_bucket(cells: Any) -> tuple[Any, NDArray[np.uint16], list[int]]:
    """The cells grouped by a checksum of their bytes, where each came from, and where each group starts."""
    offsets, data = text_buffers(cells)
    sums = np.add.reduceat(np.append(data * (data >> 1), np.uint8(0)), offsets, dtype=np.uint8)[:-1]
    buckets = sums % _BUCKETS * (offsets[1:] > offsets[:-1])  # reduceat gives an empty cell the next one's byte
    order = buckets.argsort(kind="stable")
    starts = buckets[order].searchsorted(np.arange(_BUCKETS + 1, dtype=np.uint8))
    return cells.take(order), order.astype(np.uint16), starts.tolist()


def text_buffers(cells: Any) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """Where each cell of a pyarrow array of text starts and the last one ends, and the bytes of them all."""
    _, offsets, data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32 if cells.type == pa.string() else np.int64, cells.offset + len(cells) + 1)
    bounds = bounds[cells.offset :]
    return bounds - bounds[0] if bounds[0] else bounds, np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
