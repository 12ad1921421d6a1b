"""Delimited text to columns of cells, through pyarrow.

pyarrow wants rows of one width, and knows no comments, runs of blanks or misplaced quotes. A block that has any of
these is first made into `Rows`, which also know their line numbers.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vyrelab.errors import InputError, LimitError
from vyrelab.traversal.encoding import text_buffers
from vyrelab.traversal.libraries import csv, pa, pc
from vyrelab.traversal.readers.text import Lines

Text = Any  # a pyarrow array of strings
Cells = Any  # Text, or a NumPy array of integers

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
MAX_WIDTH = 1 << 14
# What stands for a separator and a line end inside quotes. The text itself holds no zero byte.
_INNER_SEP, _INNER_END = "\0§", "\0¶"


@dataclass(frozen=True)
class Dialect:
    sep: str  # " " is any run of blanks
    marks: tuple[str, ...] = ()
    is_comment: Callable[[str], bool] = bool  # asked of the lines that start with a mark

    @property
    def marked(self) -> str:
        return rf"(?m:^[ \t]*(?:{'|'.join(map(re.escape, self.marks))}).*)"

    def evened(self, text: str) -> str:
        """The text with one kind of blank, if blanks separate, and without the marks that start joined files."""
        for blank in "\t\f\v" if self.sep == " " else "":
            text = text.replace(blank, " ")
        return text.replace("\ufeff", "")

    def has_marks(self, text: str) -> bool:
        return any(mark[0] in text for mark in self.marks) and _holds(text, self.marked)


@dataclass(frozen=True)
class CellRows:
    """The rows of a block that are neither empty nor comments."""

    sep: str
    texts: Text
    lines: NDArray[np.intp]

    def take(self, which: NDArray[np.intp]) -> "CellRows":
        return CellRows(self.sep, self.texts.take(which), self.lines[which])

    def columns(self, wanted: Sequence[int]) -> list[Text]:
        """These columns, with an empty cell where a row is too short."""
        widths = self._widths()
        if widths.max(initial=0) > MAX_WIDTH:
            line = self.lines[widths.argmax()]
            raise LimitError(f"Line {line:,} has over {MAX_WIDTH:,} cells.", "Put one edge on each line.")
        groups = {width: np.flatnonzero(widths == width) for width in np.flatnonzero(np.bincount(widths)).tolist()}
        parts = [self._parse(self.texts.take(rows), width, wanted) for width, rows in groups.items()]
        if len(parts) < 2:
            return parts[0] if parts else [pa.array([], pa.string())] * len(wanted)
        order = np.argsort(np.concatenate([*groups.values()]), kind="stable")
        return [pa.concat_arrays(column).take(order) for column in zip(*parts, strict=True)]

    def lists(self) -> list[list[str]]:
        """Every cell of each row. They are parsed as one column, beside an empty one that keeps empty cells."""
        texts = pc.binary_join_element_wise(pc.split_pattern(self.texts, self.sep).flatten(), "", self.sep)
        cells = iter(self._parse(texts, 2, [0])[0].to_pylist() if len(texts) else ())
        return [list(itertools.islice(cells, width)) for width in self._widths().tolist()]

    def _widths(self) -> NDArray[np.int32]:
        return pc.count_substring(self.texts, self.sep).to_numpy() + 1

    def _parse(self, texts: Text, width: int, wanted: Sequence[int]) -> list[Text]:
        data = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "\n")[0].as_py() + "\n"
        return _parse(data.replace(_INNER_SEP, self.sep).replace(_INNER_END, "\n"), self.sep, width, wanted)


def read_cells(block: Lines, dialect: Dialect, wanted: Sequence[int]) -> list[Text]:
    """These columns of a block. An empty row may be kept: where cells are empty, ask `rows_of`."""
    text, sep = dialect.evened(block.text), dialect.sep
    if not dialect.has_marks(text) and ('"' not in text or _is_plainly_quoted(text, sep)):
        first = text[: text.find("\n")]
        width = re.sub(r'"[^"]*"', "", first).count(sep) + 1
        needed = range(min(width, max(wanted) + 1)) if sep == " " else ()  # an empty one shows a run of blanks
        try:
            if first and width <= MAX_WIDTH:
                columns = _parse(text, sep, width, [*wanted, *needed])
                if not any(empty(column).any() for column in columns[len(wanted) :]):
                    return columns[: len(wanted)]
        except pa.ArrowInvalid:  # rows of several widths
            pass
    return rows_of(block, dialect).columns(wanted)


def integer_table(block: Lines, dialect: Dialect) -> NDArray[np.int32] | None:
    """The block as rows, if it is nothing but rows of small plain integers, as the largest files are.

    Its cells are then the runs of digits, and pyarrow converts them where they lie, in half its CSV reader's time.
    """
    text = dialect.evened(block.text)
    between = re.sub("[0-9]+", "", text[: text.find("\n") + 1])
    if between.strip(dialect.sep) != "\n" or dialect.has_marks(text):
        return None
    data = np.frombuffer(text.encode(), np.uint8)
    ends = np.flatnonzero(data - ord("0") > 9)
    bounds = np.zeros(2 * len(ends) + 1, np.int32)  # of each cell and then its separator, which counts as a null
    bounds[1::2], bounds[2::2] = ends, ends + 1
    sizes, is_even = ends - bounds[:-1:2], data.take(ends).tobytes() == between.encode() * (len(ends) // len(between))
    if not is_even or sizes.min() < 1 or sizes.max() > 9 or (sizes[data.take(bounds[:-1:2]) == ord("0")] > 1).any():
        return None
    buffers = map(pa.py_buffer, (bounds, data, b"\x55" * (len(ends) // 4 + 1)))
    numbers = pa.StringArray.from_buffers(2 * len(ends), *buffers).cast(pa.uint32()).buffers()[1]
    return np.frombuffer(numbers, np.int32, 2 * len(ends))[::2].reshape(-1, len(between))


def rows_of(block: Lines, dialect: Dialect) -> CellRows:
    text, sep = dialect.evened(block.text), dialect.sep
    if '"' in text or dialect.has_marks(text):
        text = _tidied(Lines(block.line, text), dialect)
    texts = pc.split_pattern(pa.array([text]), "\n").flatten()
    lines = block.line + np.arange(len(texts))
    if "\0" in text:
        lines[1:] += pc.count_substring(texts, _INNER_END).to_numpy()[:-1].cumsum()
    if sep == " ":
        texts = pc.binary_join(pc.ascii_split_whitespace(pc.ascii_trim_whitespace(texts)), " ")
    return CellRows(sep, texts, lines).take(
        np.flatnonzero(~empty(pc.utf8_ltrim(texts, f'{sep}" \t\f\v\x1a\xa0\u3000')))
    )


def empty(cells: Text) -> NDArray[np.bool_]:
    offsets = text_buffers(cells)[0]
    return offsets[1:] == offsets[:-1]


def plain_integers(cells: Text) -> Cells:
    """The cells as integers if each is one's plain spelling, else as they are: 007, +7 and 7 are three nodes."""
    if not len(cells):
        return np.empty(0, np.int32)
    offsets, data = text_buffers(cells)
    sizes = np.diff(offsets)
    if sizes.min() == 0 or data.max() > ord("9"):
        return cells
    odd = np.flatnonzero((data.take(offsets[:-1]) < ord("1")) | (sizes > 18))
    if len(odd) and not pc.all(pc.match_substring_regex(cells.take(odd), f"^({PLAIN_INTEGER.pattern})$")).as_py():
        return cells
    try:
        if sizes.max() < 10 and data.min() >= ord("0"):  # pyarrow reads unsigned integers faster
            return cells.cast(pa.uint32()).to_numpy().astype(np.int32)
        return cells.cast(pa.int64()).to_numpy().copy()  # pyarrow would hoard it
    except pa.ArrowInvalid:  # no integers, or some past 64 bits
        words = cells.to_pylist()
        return np.array(list(map(int, words)), object) if all(map(PLAIN_INTEGER.fullmatch, words)) else cells


def joined(*columns: Sequence[Cells]) -> list[pd.Series]:
    """Each column from its parts, with no copy: integers if every part of them all is, else text."""
    parts = [part for column in columns for part in column]
    common = (
        np.result_type(*{part.dtype for part in parts}) if all(isinstance(it, np.ndarray) for it in parts) else None
    )
    if common is not None and common.kind == "O":
        return [pd.Series(np.concatenate(column), dtype=object) for column in columns]
    dtype = pa.string() if common is None else pa.from_numpy_dtype(common)
    whole = (pa.chunked_array([_as_arrow(part).cast(dtype) for part in column], dtype) for column in columns)
    return [pd.Series(pd.arrays.ArrowExtensionArray(column)) for column in whole]


def _as_arrow(part: Cells) -> Any:
    return pa.array(part.astype(str) if part.dtype == object else part) if isinstance(part, np.ndarray) else part


def _parse(text: str, sep: str, width: int, wanted: Sequence[int]) -> list[Text]:
    """Rows of one width. All cells stay text, so that none is taken for a missing value or respelt."""
    data = pa.scalar(text).as_buffer()  # pyarrow's own, as its threads may free it after Python has gone
    names, is_quoted = [str(at) for at in range(width)], '"' in text
    present = list(dict.fromkeys(names[at] for at in wanted if at < width)) or names[:1]
    table = csv.read_csv(
        pa.BufferReader(data),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=sep, quote_char='"' if is_quoted else False, newlines_in_values=is_quoted),
        csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(present, pa.string()), include_columns=present),
    )
    columns = {int(name): _trimmed(table[name].chunk(0)) for name in present}
    return [columns[at] if at < width else pa.repeat("", len(table)) for at in wanted]


def _trimmed(cells: Text) -> Text:
    data = text_buffers(cells)[1].view(np.int8)  # what is not ASCII is negative
    return cells if data.min(initial=127) > ord(" ") else pc.utf8_trim_whitespace(cells)


def _holds(text: str, pattern: str) -> bool:
    """`re.search`, by pyarrow's far faster automaton."""
    return pc.match_substring_regex(pa.array([text]), pattern)[0].as_py()


def _is_plainly_quoted(text: str, sep: str) -> bool:
    """Whether every quote is where CSV allows one. pyarrow passes over the others in silence."""
    sep = rf"\x{ord(sep):02x}"
    return '\\"' not in text and _holds(text, rf'^(?:(?:"(?:[^"]|"")*"|[^"\n{sep}]*)[\n{sep}])*$')


def _tidied(block: Lines, dialect: Dialect) -> str:
    """The text with comments blanked and quotes as in CSV, and nothing inside those that would split a cell."""
    sep = re.escape(dialect.sep)
    forms = [r'(?P<quoted>"(?:[^"]++|"")*+")']
    if dialect.sep in " \t":  # no standard makes quotes special here, so literals such as "a"@en and "\"" stay as typed
        forms.insert(0, r'""(?= \.\n)|"(?:[^"\\\n]++|\\[^"\n])*+(?:\\"(?:[^"\\\n]++|\\.)*+"|"(?=[@^]))(?:[@^]\S++)?')
    if dialect.sep == "\t":
        forms.append(r'"[^"\t\n]*+"[^\t\n]*+')
    blanks = "" if dialect.sep == " " else " *+"
    cell = rf'(?<![^{sep}\n]){blanks}(?=")(?:(?P<cell>{"|".join(forms)}){blanks}(?![^{sep}\n]))?'

    def tidy(found: re.Match[str], start: int = 0) -> str:
        if found.lastgroup == "marked":
            line = found[0]
            return "" if dialect.is_comment(line) else re.sub(cell, lambda it: tidy(it, found.start()), line)
        if found["cell"] is None:
            at = block.line + block.text.count("\n", 0, start + found.start())
            raise InputError(
                f"Line {at:,}: a quote is left open or stands in the wrong place.",
                'Put a whole cell in quotes and double those inside it, as in "say ""hi""". Or the file is cut short.',
            )
        quoted = found["quoted"] or '"{}"'.format(found["cell"].replace('"', '""'))
        return quoted.replace(dialect.sep, _INNER_SEP).replace("\n", _INNER_END)

    patterns = [f"(?P<marked>{dialect.marked})"] if dialect.marks else []
    return re.sub("|".join([*patterns, cell] if '"' in block.text else patterns), tidy, block.text)
