"""Text in blocks of whole lines, and the fast path for blocks of plain integers."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np
from numpy.typing import NDArray

from vyrelab.errors import InputError, LimitError

BLOCK = 1 << 18  # characters; a block's working arrays stay in the processor's cache
MAX_LINE = 1 << 20
_MAX_DIGITS = 18  # always fits int64


@dataclass(frozen=True)
class Block:
    """Whole lines, each ending in a line feed. `line` is the number of the first."""

    line: int
    text: str

    def lines(self) -> list[str]:
        return self.text.split("\n")[:-1]

    def starting_at(self, line: int) -> "Block":
        return Block(line, self.text.split("\n", line - self.line)[-1])


def blocks(stream: IO[bytes], encoding: str) -> Iterator[Block]:
    """A block never ends inside quotes, so each can be parsed alone."""
    reader, line = io.TextIOWrapper(stream, encoding), 1
    try:
        while text := reader.read(BLOCK):
            parts = [text, reader.readline(MAX_LINE)]
            if len(parts[1]) == MAX_LINE:
                at = line + text.count("\n")
                raise LimitError(f"Line {at:,} has over {MAX_LINE:,} characters.", "Put one edge on each line.")
            quotes, room = (text.count('"') if '"' in text else 0) + parts[1].count('"'), BLOCK
            while quotes % 2 and room > 0 and (more := reader.readline(MAX_LINE)):
                parts.append(more)
                quotes, room = quotes + more.count('"'), room - len(more)
            text = "".join(parts)
            if "\0" in text:
                at = line + text.count("\n", 0, text.index("\0"))
                raise InputError(
                    f"Line {at:,} holds a zero byte, so this is not text in {encoding}.",
                    "If it is text, pass its encoding, such as encoding='utf-16-le'; else export it as CSV.",
                )
            yield Block(line, text if text.endswith("\n") else text + "\n")
            line += text.count("\n")
    except UnicodeError as error:
        raise InputError(
            f"It is not text in {encoding}, at or after line {line:,} ({error}).",
            "Save it as UTF-8, or pass its encoding, such as encoding='cp1252' or 'utf-16'.",
        ) from None
    finally:
        if not stream.closed:
            reader.detach()


def plain_integers(text: str, sep: str, columns: Sequence[int], width: int = 0) -> NDArray[np.int64] | None:
    """The columns of unquoted lines as a row each, or None unless every cell of them is an integer in its plain form.

    General parsers read 007, +7 and 7 alike, and these are three nodes. Lines need at least `width` cells.
    """
    data = np.frombuffer((text if sep == " " or " " not in text else text.replace(f"{sep} ", sep)).encode(), np.uint8)
    breaks = (data == ord("\n")) | (data == ord(sep))
    if sep == " ":
        breaks |= data == ord("\t")
    ends = np.flatnonzero(breaks)
    starts = np.concatenate([[0], ends + 1])[:-1]
    closes_line = data[ends] == ord("\n")
    opens_line = np.roll(closes_line, 1)
    padding = ends == starts if sep == " " else (ends == starts) & opens_line & closes_line
    if padding.any():
        lines = np.cumsum(opens_line)[~padding]
        starts, ends, opens_line = starts[~padding], ends[~padding], np.diff(lines, prepend=0) > 0
    first_cells = np.flatnonzero(opens_line)
    if not len(first_cells):
        return np.empty((len(columns), 0), np.int64)
    if np.diff(first_cells, append=len(ends)).min() < max(width, max(columns) + 1):
        return None

    cells = np.add.outer(columns, first_cells)
    starts, ends = starts[cells], ends[cells]
    negative = data[starts] == ord("-")
    sizes = ends - starts - negative
    if sizes.min() < 1 or sizes.max() > _MAX_DIGITS:
        return None
    if ((data[starts + negative] == ord("0")) & (ends - starts > 1)).any():
        return None
    values, places = np.zeros(cells.shape, np.int64), sizes.astype(np.uint8)
    digits = np.concatenate([np.zeros(_MAX_DIGITS, np.uint8), data - ord("0")])
    for place in range(places.max(), 0, -1):
        digit = digits[_MAX_DIGITS - place :].take(ends) * (places >= place)
        if digit.max() > 9:
            return None
        values *= 10
        values += digit
    return np.negative(values, out=values, where=negative)
