"""The fast path for lines of plain integers.

General parsers read 007, +7 and 7 alike, and in a graph these are three nodes. This one takes only an integer's one
plain spelling. It finds the cells with array operations and converts eight digits at a time inside a 64-bit word.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Positions = NDArray[np.intp]

_MAX_DIGITS = 18  # always fits int64
_EACH_BYTE = 0x0101010101010101
_POWERS = 10 ** np.arange(_MAX_DIGITS + 1)


def plain_integers(text: str, sep: str, columns: Sequence[int], width: int = 0) -> NDArray[np.signedinteger] | None:
    """The columns of whole, unquoted lines, as a row each.

    None unless all their cells are plain integers, and every line that is not empty has at least `width` cells.
    """
    if sep != " " and " " in text:
        text = text.replace(f"{sep} ", sep)
    padded = text.encode() + bytes(8)
    data = np.frombuffer(padded, np.uint8)
    if (cells := _cells(data, sep, columns, max(width, max(columns) + 1))) is None:
        return None
    starts, sizes = cells
    if not starts.size:
        return np.empty(starts.shape, np.int32)
    if signed := "-" in text:
        negative = data.take(starts) == ord("-")
        starts, sizes = starts + negative, sizes - negative
    longest = int(sizes.max())
    if sizes.min() < 1 or longest > _MAX_DIGITS:
        return None
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)  # the eight bytes from every position
    first = words[starts]
    is_zero = first.astype(np.uint8) == ord("0")
    if is_zero.any() and (sizes[is_zero].max() > 1 or (signed and negative[is_zero].any())):
        return None
    values = _eight_digits(first, sizes if longest <= 8 else sizes.clip(max=8))
    for done in range(8, longest, 8):
        counts = (sizes - done).clip(0, 8)
        more = _eight_digits(words[starts + sizes.clip(max=done)], counts)
        values = None if values is None or more is None else values * _POWERS[counts] + more
    if values is None:
        return None
    if signed:
        np.negative(values, out=values, where=negative)
    return values.astype(np.int32) if longest < 10 else values


def _cells(data: NDArray[np.uint8], sep: str, columns: Sequence[int], width: int) -> tuple[Positions, Positions] | None:
    """The start and size of each wanted cell, as columns x lines. None if a line has under `width` cells."""
    breaks = data == ord("\n")
    line_count = int(np.count_nonzero(breaks))
    for mark in " \t" if sep == " " else sep:
        breaks |= data == ord(mark)
    ends = np.flatnonzero(breaks)
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    sizes = ends - starts
    step = len(ends) // max(line_count, 1)
    is_even = step >= width and step * line_count == len(ends) and (data[ends[step - 1 :: step]] == ord("\n")).all()
    if is_even and (sep != " " or sizes.min() > 0):
        return np.stack([starts[at::step] for at in columns]), np.stack([sizes[at::step] for at in columns])

    closes_line = data[ends] == ord("\n")
    opens_line = np.roll(closes_line, 1)
    kept = sizes > 0 if sep == " " else (sizes > 0) | ~(opens_line & closes_line)
    first_cells = np.flatnonzero(np.diff(np.cumsum(opens_line)[kept], prepend=0))
    if np.diff(first_cells, append=np.count_nonzero(kept)).min(initial=width) < width:
        return None
    wanted = np.add.outer(columns, first_cells)
    return starts[kept][wanted], sizes[kept][wanted]


def _eight_digits(words: NDArray[np.uint64], counts: Positions) -> NDArray[np.int64] | None:
    """The number in the first `counts` bytes of each word, which is overwritten. None if any of them is no digit."""
    words ^= ord("0") * _EACH_BYTE
    words <<= (64 - 8 * counts).view(np.uint64)  # what follows the cell falls off, and leading zeros come in
    if words.view(np.uint8).max() > 9:
        return None
    for digits, lanes in (1, 0x00FF00FF00FF00FF), (2, 0x0000FFFF0000FFFF), (4, 0xFFFFFFFF):
        words *= (10**digits << 8 * digits) + 1  # neighbouring groups of digits join
        words >>= 8 * digits
        words &= lanes
    return words.view(np.int64)
