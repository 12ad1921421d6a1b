"""How an edge list is laid out, told from its first lines: separator, comments, title, header and columns."""

import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from vyrelab.errors import InputError, warn
from vyrelab.traversal.columns import choose, named, usual_ends
from vyrelab.traversal.labels import shown, shown_few
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.readers.text import Lines

MARKS = "#", "%", "//"
_SURE_COMMENT = re.compile(r"\s*([#%](\s|$|[#%!*=-])|//(\s|$|/))")
_NUMBER = re.compile(r"[-+]?(\d+([.,\s]\d{3})*([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_QUOTED_OR_DICT = re.compile(r'(?P<remark>^[#%].*)|(?<![^\s,;|])"(?:[^"]|"")*+"|(?<= )\{.*\}$', re.MULTILINE)
_ARROW = re.compile(r"[-=<>\u2190-\u2194]+")
_RULE = re.compile(r":?[-=+]{3,}:?")  # under the header, in Markdown and from database shells
_MISSING_WORDS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "inf", "\\n", "-", "?"}
_SEPARATORS = "\t;,|"
_SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 2000
_SAMPLE_COLUMNS = 64
_TITLE_ROWS = 12


@dataclass(frozen=True)
class Row:
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


@dataclass(frozen=True)
class Layout:
    sep: str
    comment: str | None
    first_line: int = 1
    names: tuple[str, ...] = ()
    columns: tuple[int, ...] = (0, 1)  # source, target, then any kind and any direction
    width: int = 2
    numeric: bool = False  # the sample's ends are all numbers

    @property
    def marks(self) -> tuple[str, ...]:
        return MARKS if self.comment is None else (self.comment,) if self.comment else ()

    def split(self, lines: Iterator[str] | list[str], strict: bool = True) -> Iterator[list[str]]:
        tabless = (line.replace("\t", " ") for line in lines) if self.sep == " " else lines
        return csv.reader(tabless, delimiter=self.sep, skipinitialspace=True, strict=strict)

    def cells(self, line: str) -> list[str]:
        """One line's cells, for guessing only: bad quotes pass."""
        return [cell.strip() for cell in next(self.split([line.strip(" ")[:_SAMPLE_CHARACTERS]], strict=False), [])]

    def is_comment(self, line: str) -> bool:
        """Whether a line is a comment. `# text` is, and `#text` unless it reads as an edge, as a hashtag's does."""
        if not line.lstrip().startswith(self.marks):
            return False
        if self.comment is not None or _SURE_COMMENT.match(line):
            return True
        cells = self.cells(line)
        if len(cells) <= max(self.columns[:2]) or not all(cells[at] for at in self.columns[:2]):
            return True
        if self.sep == " " and not all(map(is_number, cells[self.width :])):
            return True
        if self.numeric:  # neither prose nor an edge that was commented out
            return is_number(cells[0].lstrip("#%/")) or not is_number(cells[max(self.columns[:2])])
        return " " in cells[0]

    def rows(self, block: Lines) -> Iterator[Row]:
        """The rows that are neither blank nor comments."""
        start = end = 0

        def lines() -> Iterator[str]:
            nonlocal start, end
            for end, line in enumerate(block.lines(), block.line):
                if start or not self.is_comment(line):  # inside quotes, nothing is a comment
                    start = start or end
                    yield line + "\n"

        try:
            for cells in self.split(lines()):
                row, start = Row(start, end, [cell.strip() for cell in cells]), 0
                if row.filled:
                    yield row
        except csv.Error as error:
            raise InputError(
                f"Line {start:,}: a quote is left open or stands in the wrong place, or a cell is too long ({error}).",
                'Put a whole cell in quotes and double those inside it, as in "say ""hi""". Or the file is cut short.',
            ) from None


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def detect(head: Lines, options: ReadOptions) -> Layout:
    lines = head.text.split("\n", 10 * _SAMPLE_ROWS)[:-1]
    layout = Layout(options.sep or _separator(lines, options.comment), options.comment)
    # Marked lines can be judged only against the table that the others make.
    unmarked = [line for line in lines if line.strip() and not line.lstrip().startswith(layout.marks)]
    if sample := [layout.cells(line) for line in unmarked[:_SAMPLE_ROWS]]:
        body = sample[min(_TITLE_ROWS, len(sample) // 2) :]
        layout = replace(layout, width=max(map(len, body)), numeric=_all_numbers(body, 0) and _all_numbers(body, 1))
    rows = list(itertools.islice(layout.rows(head), _SAMPLE_ROWS))
    if rows and rows[0].cells == ["sep=", ""]:  # Excel's hint
        del rows[0]
    header = None
    if options.header is not False:
        header = _header(rows, layout.sep, options) or _commented_header(head, rows, layout, options)
    if header is None and not rows:
        raise InputError("It holds no edges: it is empty, or all comments.", "Check that it is the right file.")
    if header is None and options.header is None:
        rows = _without_title(rows)
    names = tuple(header.cells) if header else ()
    first_line = header.last_line + 1 if header else rows[0].line
    below = [row for row in rows if row.line >= first_line]
    if header and below and all(_RULE.fullmatch(cell) for cell in below[0].cells if cell):
        first_line = below.pop(0).last_line + 1
    body = [row.cells for row in below]
    if _lacks_a_name_for_row_numbers(names, body):
        if head.starting_at(below[0].line).text.startswith('"'):  # as R's write.table leaves them
            names = ("", *names)
        elif not isinstance(options.source, int) or not isinstance(options.target, int):
            raise InputError(
                f"Line {first_line:,} and those after it have one cell more than the header, {shown_few(names)}. "
                "Either the first numbers the rows, or the last has no name.",
                "Add the missing name, or choose by position: source=1, target=2, or source=0, target=1.",
            )
    width = max(len(cells) for cells in [names, *body])
    if width < 2:
        raise InputError(
            f"Line {rows[0].line:,}: expected a source and a target, got {shown(rows[0].cells[0])}.",
            "Put an edge on each line. If its separator is not a tab, comma, semicolon, bar or space, pass sep=.",
        )
    columns = choose(names, width, options.source, options.target, options.kind)
    if options.source is None and options.target is None and not usual_ends(names):
        _require_evident_ends(names, body, columns)
    if options.sep is None and layout.sep == " " and options.kind is None:
        _warn_of_split_labels(below, max(columns) + 1)
    if options.directed is None:
        columns += named(names, "Type")[:1]
    numeric = _all_numbers([cells for cells in body if not cells[0].startswith(MARKS)], *columns[:2])
    return Layout(layout.sep, options.comment, first_line, names, tuple(columns), layout.width, numeric)


def _all_numbers(body: list[list[str]], *columns: int) -> bool:
    cells = [row[at] for row in body for at in columns if at < len(row) and row[at]]
    return bool(cells) and all(map(is_number, cells))


def _separator(lines: list[str], comment: str | None) -> str:
    """The separator of a header like `source,target`, else that which splits most lines and leaves the ends clean."""
    # Neither quoted cells nor NetworkX's trailing dict of attributes say anything about the separator.
    text = "\n".join(line[:_SAMPLE_CHARACTERS].strip(" ") for line in lines)
    lines = [line for line in _QUOTED_OR_DICT.sub(lambda it: it["remark"] or "x", text).split("\n") if line.strip()]
    marks = Layout(" ", comment).marks
    unmarked = [line for line in lines if not line.startswith(marks)]
    lines = unmarked or [line for line in lines if not _SURE_COMMENT.match(line)]
    header = re.fullmatch(r"\w+([\t;,| ])\w+|\w+([\t;,|])\w+(?:\2\w+)+", lines[0]) if lines else None
    if header and usual_ends(header[0].split(header[1] or header[2])[:2]):
        return header[1] or header[2]
    lines = lines[min(_TITLE_ROWS, len(lines) // 2) :][:100]
    found = [sep for sep in _SEPARATORS if lines and 2 * sum(sep in line for line in lines) >= len(lines)]
    for sep in found:
        ends = (cell.strip() for line in lines for cell in line.split(sep)[:2])
        if not any(re.search(r"[\s;,|]", cell) for cell in ends):
            return sep
    if not found or all(re.match(r"-?\d+\s+-?\d+(\s|$)", line) for line in lines):
        return " "
    return max(found, key=lambda sep: sum(sep in line for line in lines))


def _has_names(cells: list[str], options: ReadOptions) -> bool:
    asked = [column for column in (options.source, options.target, options.kind) if isinstance(column, str)]
    if any(named(cells, name) for name in asked):
        return True
    try:
        return usual_ends(cells) is not None
    except InputError:  # names that fit twice are still names
        return True


def _stands_over_numbers(cells: list[str], body: list[list[str]]) -> bool:
    """Whether a row is words above columns of numbers. One word beside a number is an edge, as is `NA` or a node."""
    if any(is_number(cell) for cell in cells) or any(cell in row for cell in cells[:2] if cell for row in body):
        return False
    words = [at for at, cell in enumerate(cells) if cell.casefold() not in _MISSING_WORDS and not cell.startswith("#")]
    return len(words) > 1 and any(_all_numbers(body, at) for at in words[:_SAMPLE_COLUMNS])


def _heads_a_matrix(cells: Sequence[str], body: list[list[str]]) -> bool:
    """Whether a row is an empty corner, and then the names that also run down the first column."""
    return len(body) > 1 and not cells[0] and list(cells[1 : len(body) + 1]) == [row[0] for row in body]


def _header(rows: list[Row], sep: str, options: ReadOptions) -> Row | None:
    """The row of names, known by its names or else by what it stands over, where all above it can be a title."""
    candidates = [(at, row) for at, row in enumerate(rows[:_TITLE_ROWS]) if row.filled > 1]
    for by_name, (at, row) in itertools.product([True, False], candidates):
        body = [below.cells for below in rows[at + 1 :]]
        over_numbers = _stands_over_numbers(row.cells, body)
        if sep == " " and body and row.filled > max(map(len, body)):
            continue  # a title, split at its spaces
        is_header = _has_names(row.cells, options) if by_name else over_numbers or _heads_a_matrix(row.cells, body)
        alike = [above for above in rows[:at] if above.filled == row.filled]
        if is_header and not alike:
            return row
        if is_header and (alike[-1].last_line + 1 < row.line or (by_name and over_numbers)):
            warn(f"Line {alike[0].line} was taken for a title above the header. If it is an edge, pass header=False.")
            return row
    return candidates[0][1] if options.header and candidates else None


def _commented_header(head: Lines, rows: list[Row], layout: Layout, options: ReadOptions) -> Row | None:
    """Names in the last comment above the edges, as SNAP and numpy.savetxt write them."""
    above = head.lines()[: rows[0].line - head.line] if rows else head.lines()
    for line, text in reversed(list(enumerate(above, head.line))):
        if text.strip():
            cells = layout.cells(text.lstrip("#%/ \t"))
            fits = not rows or len(cells) == len(rows[0].cells)
            return Row(line, line, cells) if fits and _has_names(cells, options) else None
    return None


def _without_title(rows: list[Row]) -> list[Row]:
    """Drop the prose above a table of numbers with no header."""
    for at, row in enumerate(rows[:_TITLE_ROWS]):
        if is_number(row.cells[0]):
            body = [below.cells for below in rows[at:]]
            is_prose = all(above.filled != row.filled and not is_number(above.cells[:2][-1]) for above in rows[:at])
            return rows[at:] if is_prose and _all_numbers(body, 0, 1) else rows
    return rows


def _lacks_a_name_for_row_numbers(names: tuple[str, ...], body: list[list[str]]) -> bool:
    """Whether every row is one cell longer than the header, and the first cells rise as row numbers do."""
    if not names or len(body) < 2 or any(len(row) != len(names) + 1 or not row[-1] for row in body):
        return False
    numbers = [int(row[0]) for row in body if re.fullmatch(r"[0-9]{1,18}", row[0])]
    return len(numbers) == len(body) and all(a < b for a, b in itertools.pairwise(numbers))


def _is_a_bare_matrix(body: list[list[str]]) -> bool:
    """Whether the rows are a square of numbers, whose diagonal is zero or whose cells are all 0 or 1."""
    size = len(body[0]) if body else 0
    if size < 3 or len(body) != min(size, _SAMPLE_ROWS) or any(len(row) != size for row in body):
        return False
    is_zero, is_bit = re.compile(r"0(\.0*)?(e\+0+)?").fullmatch, re.compile(r"[01](\.0*)?(e\+0+)?").fullmatch
    return all(is_zero(row[at]) for at, row in enumerate(body)) or all(all(map(is_bit, row)) for row in body)


def _warn_of_split_labels(rows: list[Row], width: int) -> None:
    """Warn of words after the ends on some lines only, which are more likely parts of labels than a column."""
    longer = [row for row in rows if row.filled > width and row.cells[width][:1].isalpha()]
    if longer and any(row.filled == width for row in rows) and not is_number(longer[0].cells[0]):
        warn(
            f"Line {longer[0].line:,} was split at blanks into {shown_few(longer[0].cells)}, and the rest after its "
            "ends left out. Put labels that hold blanks in quotes or, if this is right, pass sep=' '."
        )


def _require_evident_ends(names: tuple[str, ...], body: list[list[str]], columns: list[int]) -> None:
    """Refuse to take the first two columns where the cells suggest otherwise, as in `subject relation object`."""
    if _is_a_bare_matrix(body):
        raise InputError(
            "It looks like an adjacency matrix, not a list of edges.",
            "Load it with NumPy and use CsrGraph.from_scipy(scipy.sparse.csr_array(matrix)). If it does list edges, "
            "pass source=0, target=1.",
        )
    if body and all(len(row) > 2 and _ARROW.fullmatch(row[1]) for row in body):
        raise InputError(
            f"Column 1 holds arrows, not nodes. The first row is {shown_few(body[0])}.",
            "Pass source=0, target=2, and directed=False if the edges go both ways.",
        )
    if names and _heads_a_matrix(names, body):
        raise InputError(
            "It is an adjacency matrix, not a list of edges.",
            "Read it with pandas.read_csv(path, index_col=0), and pass its rows and columns to CsrGraph.from_edges.",
        )
    by_column = itertools.islice(itertools.zip_longest(*body, fillvalue=""), _SAMPLE_COLUMNS)
    values = [set(column) - {""} for column in by_column]
    ends = columns[:2]
    if max(ends) >= len(values) or values[ends[0]] & values[ends[1]] or _all_numbers(body, *ends):
        return
    for pair in itertools.combinations([at for at in range(len(values)) if at not in columns[2:]], 2):
        shared = values[pair[0]] & values[pair[1]]
        if shared and (pair[0] in ends or not all(map(is_number, shared))):
            raise InputError(
                f"It is unclear which columns are the ends: {ends[0]} and {ends[1]} have no value in common, but "
                f"{pair[0]} and {pair[1]} do. The first row is {shown_few(body[0])}.",
                "Choose with source=, target= and kind=, by name or by position from 0.",
            )
