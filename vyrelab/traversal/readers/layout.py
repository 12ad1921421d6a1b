"""How an edge list is laid out, told from its first lines: separator, comments, title and header."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vyrelab.errors import InputError, warn
from vyrelab.traversal.columns import has_usual_ends, named, paired
from vyrelab.traversal.ends import all_numbers, counts_rows, heads_a_matrix, is_number
from vyrelab.traversal.labels import shown, shown_few
from vyrelab.traversal.readers.cells import Dialect, rows_of
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.readers.text import Lines

MARKS = "#", "%", "//"
SURE_COMMENT = re.compile(r"\s*([#%](\s|$|[#%!*=-])|//(\s|$|/))")
_OPAQUE = re.compile(r'(?m)(^[#%].*)|(?<![^\s,;|])"(?:[^"]|"")*+"|(?<= )\{.*+(?<=\})')
_BRACKETS = re.compile(r"(?<=[\w>])(\([^()\t\n]*\)|<[^<>\t\n]*>|\[[^][\t\n]*\])")
_RULE = re.compile(r":?[-=+]{3,}:?")  # under the header, in Markdown and from database shells
_MISSING_WORDS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "inf", "\\n", "-", "?"}
_SAMPLE_ROWS = 1000
_TITLE_ROWS = 12


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Layout:
    sep: str
    comment: str | None
    body: Sequence[Sequence[str]] = ()  # the first rows of edges
    names: tuple[str, ...] = ()
    first_line: int = 1

    def dialect(self, ends: Sequence[int] = (0, 1)) -> Dialect:
        """`# text` is a comment, and `#text` too unless it reads as an edge of this table, as a hashtag's does."""
        if self.comment is not None:
            return Dialect(self.sep, (self.comment,) if self.comment else ())
        body = [cells for cells in self.body if not cells[0].startswith(MARKS)]
        width, is_numeric = max(map(len, body), default=2), all(all_numbers(body, at) for at in ends)

        def is_comment(line: str) -> bool:
            cells = split(line, self.sep)
            if SURE_COMMENT.match(line) or len(cells) <= max(ends) or not all(cells[at] for at in ends):
                return True
            if self.sep == " " and not all(map(is_number, cells[width:])):
                return True
            if is_numeric:  # prose, or an edge that was commented out
                return bool(is_number(cells[0].lstrip("#%/"))) or not is_number(cells[max(ends)])
            return " " in cells[0]

        return Dialect(self.sep, MARKS, is_comment)


def split(line: str, sep: str) -> list[str]:
    """Roughly a line's cells, for guessing."""
    return [cell.strip().strip('"') for cell in line.split(None if sep == " " else sep)]


def detect(head: Lines, options: ReadOptions) -> Layout:
    marks = Layout(" ", options.comment).dialect().marks
    lines = masked([line[:2000] for line in head.text.split("\n", 10 * _SAMPLE_ROWS)[:-1] if line.strip()])
    unmarked = [line for line in lines if not line.lstrip().startswith(marks)][:200]
    sep = options.sep or separator(unmarked or [line for line in lines if not SURE_COMMENT.match(line)][:200])
    layout = Layout(sep, options.comment, [split(line, sep) for line in _past_any_title(unmarked)])
    found = rows_of(head, layout.dialect())
    found = found.take(np.arange(min(len(found.lines), _SAMPLE_ROWS)))
    rows = [Row(*row) for row in zip(found.lines.tolist(), found.lists(), strict=True) if row[1] != ["sep=", ""]]
    header = None
    if options.header is not False:
        header = _header(rows, sep, options) or _commented_header(head, rows, sep, options)
    if header is None and not rows:
        raise InputError("It holds no edges: it is empty, or all comments.", "Check that it is the right file.")
    names = tuple(header.cells) if header else ()
    first_line = header.line + 1 + "".join(names).count("\n") if header else _first_edge(rows, options).line
    rows = [row for row in rows if row.line >= first_line]
    if header and rows and all(_RULE.fullmatch(cell) for cell in rows[0].cells if cell):
        first_line = rows.pop(0).line + 1
    body = [row.cells for row in rows]
    if all(map(is_number, names)):  # counts, or the numbers that pandas gives to columns
        names = ()
    elif _lacks_a_name_for_row_numbers(names, body):
        if head.starting_at(rows[0].line).text.startswith('"'):  # as R's write.table leaves them
            names = ("", *names)
        elif not isinstance(options.source, int) or not isinstance(options.target, int):
            raise InputError(
                f"Line {first_line:,} and those after it have more cells than the header, {shown_few(names)}. "
                "Either the first numbers the rows, or the last has no name.",
                "Add the missing name, or pass source=1, target=2 if the first does, and else source=0, target=1.",
            )
    if body and max(map(len, [names, *body])) < 2:
        raise InputError(
            f"Line {rows[0].line:,}: expected a source and a target, got {shown(body[0][0])}.",
            "Put an edge on each line. If its separator is not a tab, comma, semicolon, bar or space, pass sep=.",
        )
    return replace(layout, body=body, names=names, first_line=first_line)


def _past_any_title(lines: list[str]) -> list[str]:
    return lines[min(_TITLE_ROWS, len(lines) // 2) :]


def masked(lines: list[str]) -> list[str]:
    """The lines with no separator inside quotes, NetworkX's trailing dict, or brackets as in f(int,int)."""
    text = _OPAQUE.sub(lambda it: it[1] or re.sub(r"[\s,;|]", "_", it[0]), "\n".join(it.strip(" ") for it in lines))
    return re.findall(".+", _BRACKETS.sub("", _BRACKETS.sub("", _BRACKETS.sub("", text))))  # they nest


def separator(lines: list[str]) -> str:
    """The separator of a header like `source,target`, else that which splits most lines and leaves the ends clean."""
    header = re.fullmatch(r"\w+([\t;,| ])\w+|\w+([\t;,|])\w+(?:\2\w+)+", "".join(lines[:1]))
    if header and has_usual_ends(header[0].split(header[1] or header[2])[:2]):
        return header[1] or header[2]
    whole, lines = [line.split() for line in lines], _past_any_title(lines)
    found = [sep for sep in "\t;,|" if 2 * sum(sep in line for line in lines) >= len(lines) > 0]
    for sep in found:
        if not any(re.search(r"[\s;,|]", cell) for line in lines for cell in split(line, sep)[:2]):
            return sep
    if not found or all(re.match(r"-?\d+\s+-?\d+(\s|$)", line) for line in lines):
        return " "
    sep = max(found, key=lambda sep: sum(sep in line for line in lines))
    recurring = {cells[0] for cells in whole if cells} & {cells[1] for cells in whole if len(cells) > 1}
    return " " if any(sep in cell.strip(sep) for cell in recurring) else sep  # as in `0,0 0,1`


def _has_names(cells: list[str], options: ReadOptions) -> bool:
    return has_usual_ends(cells) or any(named(cells, name) for name in options.columns if isinstance(name, str))


def _stands_over_numbers(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a row is words above columns of numbers. One word beside a number is an edge, as is `NA` or a node."""
    if any(map(is_number, cells)) or any(cell in row for cell in cells[:2] if cell for row in body):
        return False
    words = [at for at, cell in enumerate(cells) if cell.casefold() not in _MISSING_WORDS and not cell.startswith("#")]
    return len(words) > 1 and any(all_numbers(body, at) for at in words[:64])


def _heads_row_numbers(cells: list[str], body: list[list[str]]) -> bool:
    """Whether it is a header as pandas and R write one: with no name above the row numbers."""
    corner, *names = cells
    if corner or not (all(names) and body and counts_rows([row[0] for row in body])):
        return False
    return names == [*map(str, range(len(names)))] or not any(name in row for name in names[:2] for row in body)


def _header(rows: list[Row], sep: str, options: ReadOptions) -> Row | None:
    """The row of names, known by its names or else by what it stands over, where all above it can be a title."""
    candidates = [(at, row) for at, row in enumerate(rows[:_TITLE_ROWS]) if row.filled > 1]
    for by_name, (at, row) in itertools.product([True, False], candidates):
        body = [below.cells for below in rows[at + 1 :]]
        over_numbers = _stands_over_numbers(row.cells, body)
        if sep == " " and body and row.filled > max(map(len, body)):
            continue  # a title, split at its spaces
        if by_name:
            is_header = _has_names(row.cells, options)
        else:
            is_header = over_numbers or heads_a_matrix(row.cells, body) or _heads_row_numbers(row.cells, body)
        if is_header:
            if not (alike := [above.line for above in rows[:at] if above.filled == row.filled]):
                return row
            if alike[-1] + 1 < row.line or (by_name and over_numbers):
                warn(f"Line {alike[0]} was taken for a title above the header. If it is an edge, pass header=False.")
                return row
    if not options.header or not candidates:
        return None
    at, row = candidates[0]
    is_an_edge = any(cell in below.cells for cell in row.cells[:2] if cell for below in rows[at + 1 :])
    return rows[at - 1] if at and (is_an_edge or is_number(rows[at - 1].cells[0])) else row  # a lone count or word


def _commented_header(head: Lines, rows: list[Row], sep: str, options: ReadOptions) -> Row | None:
    """Names in the last comment above the edges, as SNAP and numpy.savetxt write them."""
    above = "\n".join(head.lines()[: rows[0].line - 1] if rows else head.lines()).rstrip()
    cells = split(above.rpartition("\n")[2].lstrip("#%/ \t"), sep)[: len(rows[0].cells) + 1 if rows else 1000]
    has_twins = len(cells) > 2 and not any(map(is_number, cells)) and any(map(paired, cells, cells[1:]))
    is_named = has_twins or _has_names(cells, options)
    return Row(above.count("\n") + 1, cells) if is_named and (not rows or len(cells) == len(rows[0].cells)) else None


def _first_edge(rows: list[Row], options: ReadOptions) -> Row:
    """The first row, unless there is prose above a table of numbers."""
    at = next((at for at, row in enumerate(rows[:_TITLE_ROWS]) if is_number(row.cells[0])), 0)
    is_prose = all(above.filled != rows[at].filled and not is_number(above.cells[:2][-1]) for above in rows[:at])
    is_table = all(all_numbers([row.cells for row in rows[at:]], end) for end in (0, 1))
    return rows[at if options.header is None and is_prose and is_table else 0]


def _lacks_a_name_for_row_numbers(names: tuple[str, ...], body: list[list[str]]) -> bool:
    """Whether the rows start with row numbers, and are one cell longer than the header or go on with named nodes."""
    seconds, thirds = ({row[at] for row in body if len(row) > at} for at in (1, 2))
    has_nodes = bool(seconds & thirds) and not any(map(is_number, seconds))
    is_ragged = has_nodes and 2 * sum(len(row) > len(names) for row in body) > len(body)
    fits = is_ragged or all(len(row) == len(names) + 1 and row[-1] for row in body)
    return len(body) > 1 and fits and counts_rows([row[0] for row in body])
