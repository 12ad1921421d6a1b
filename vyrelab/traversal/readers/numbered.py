"""Formats that declare their size and number their nodes from 1: Matrix Market, DIMACS and PACE."""

import bisect
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from vyrelab.errors import InputError
from vyrelab.traversal.arcs import GraphParts, Words, check_size
from vyrelab.traversal.conversions import left_out, square_size
from vyrelab.traversal.labels import shown
from vyrelab.traversal.libraries import pa, pc
from vyrelab.traversal.readers.cells import Dialect, Text, empty, read_cells, rows_of
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.readers.text import Lines, parsed
from vyrelab.traversal.sorting import from_kinds

_MATRIX_VALUES = {"pattern": 0, "integer": 1, "unsigned-integer": 1, "real": 1, "double": 1, "complex": 2}
_MATRIX_SYMMETRIES = "general", "symmetric", "skew-symmetric", "hermitian"
# A problem's name -> whether it is directed, and the letter that starts an edge's line.
PROBLEMS = {
    **dict.fromkeys(["sp", "max", "min", "asn"], (True, "a")),
    **dict.fromkeys(["edge", "edges", "col"], (False, "e")),
    **dict.fromkeys(["tw", "td", "tdp", "ds", "cep", "tww", "vc"], (False, "")),
}


@dataclass(frozen=True)
class _Declared:
    line: int
    node_count: int
    edge_count: int
    directed: bool
    comment_marks: str
    edge_mark: str = ""
    value_count: int = 0
    has_weights: bool = False


def read_matrix_market(blocks: Iterator[Lines], options: ReadOptions) -> GraphParts:
    options.only("a Matrix Market file", "directed", "drop_zeros")
    at, banner, blocks = next_line(blocks, "")
    match banner.lower().split()[1:]:
        case ["matrix", "coordinate", field, symmetry] if field in _MATRIX_VALUES and symmetry in _MATRIX_SYMMETRIES:
            at, line, blocks = next_line(blocks, "%")
        case ["matrix", "array", *_]:
            raise InputError(
                "It is a dense Matrix Market array, which lists no edges.",
                "Use CsrGraph.from_scipy(scipy.sparse.csr_array(scipy.io.mmread(path))).",
            )
        case _:
            raise InputError(
                f"Line {at}: {shown(banner)} is no Matrix Market banner.",
                "Write it like '%%MatrixMarket matrix coordinate real general'.",
            )
    rows, columns, entries = counts(at, line, line.split(), "ROWS COLUMNS ENTRIES")
    nodes, directed = square_size((rows, columns)), symmetry == "general"
    declared = _Declared(at, nodes, entries, directed, "%", "", _MATRIX_VALUES[field], has_weights=field != "pattern")
    return _read_edges(blocks, declared, options)


def read_dimacs(blocks: Iterator[Lines], options: ReadOptions) -> GraphParts:
    options.only("a DIMACS or PACE file", "directed")
    at, line, blocks = next_line(blocks, "c#%")
    words = line.lower().split()
    if len(words) < 2 or words[0] != "p" or words[1] not in PROBLEMS:
        raise InputError(
            f"Line {at:,}: expected a line such as 'p sp NODES EDGES', got {shown(line)}.",
            f"Name one of the problems {', '.join(PROBLEMS)}. For a plain edge list, pass header=False.",
        )
    nodes, edges = counts(at, line, words[2:], "NODES EDGES")
    directed, edge_mark = PROBLEMS[words[1]]
    return _read_edges(
        blocks, _Declared(at, nodes, edges, directed, "cCnN#%", edge_mark, has_weights=directed), options
    )


def miscounted(line: int, declared: int, found: int) -> InputError:
    cause = f"Line {line:,} declares {declared:,} edges, but there are {found:,}."
    return InputError(cause, "If it was cut short, download or copy it again; else correct the count.")


def next_line(blocks: Iterator[Lines], comment_marks: str) -> tuple[int, str, Iterator[Lines]]:
    """The next line that is no comment, with its number, and all that follows it."""
    for block in blocks:
        for at, line in enumerate(map(str.strip, block.lines()), block.line):
            if line and line[0] not in comment_marks:
                return at, line, itertools.chain([block.starting_at(at + 1)], blocks)
    raise InputError("It ends before the line that gives its size.", "Download or copy it again.")


def counts(at: int, line: str, words: list[str], expected: str) -> list[int]:
    if len(words) != len(expected.split()) or not all(re.fullmatch(r"[0-9]{1,30}", word) for word in words):
        raise InputError(f"Line {at:,}: expected the counts {expected}, got {shown(line)}.", "Correct that line.")
    return [int(word) for word in words]


def _read_edges(blocks: Iterator[Lines], declared: _Declared, options: ReadOptions) -> GraphParts:
    check_size(declared.node_count, declared.edge_count)
    parts, count = [np.empty((2, 0), np.uint32)], 0
    for part, entries in parsed(lambda block: _read_block(block, declared, options.drop_zeros), blocks):
        parts.append(part)
        count += entries
    if count != declared.edge_count:
        raise miscounted(declared.line, declared.edge_count, count)
    all_ends = np.concatenate(parts, axis=1)
    parts.clear()
    all_ends -= 1
    directed = options.is_directed(declared.directed)
    arcs = from_kinds(declared.node_count, all_ends[0], all_ends[1], mirror=not directed)
    origin = left_out(["weights"] if declared.has_weights else [])
    return GraphParts(arcs, pd.RangeIndex(1, declared.node_count + 1), directed=directed, origin=origin)


def _read_block(block: Lines, declared: _Declared, drop_zeros: bool) -> tuple[Words, int]:
    """The ends of the edges kept, and the count of all."""
    dialect, wanted = Dialect(" ", tuple(declared.comment_marks)), range(2 + declared.value_count)
    if mark := declared.edge_mark:
        text = f"\n{block.text}".replace(f"\n{mark} ", "\n")[1:]
        if mark in text or mark.upper() in text:
            text = re.sub(rf"(?mi)^[ \t]*{mark}[ \t]", "", text)
        block = Lines(block.line, text)
    cells = read_cells(block, dialect, wanted)
    if isinstance(found := _entries(cells, declared, drop_zeros), str):
        rows = rows_of(block, dialect)
        cells = rows.columns(wanted)

        def fault(count: int) -> Words | str:
            return _entries([column[:count] for column in cells], declared, drop_zeros)

        count = bisect.bisect(range(len(rows.lines) + 1), False, key=lambda count: isinstance(fault(count), str))
        at = int(rows.lines[count - 1])
        raise InputError(
            f"Line {at:,}: expected {fault(count)}, got {shown(block.lines()[at - block.line])}.",
            "Correct that line, or the declared count. If it is the last, the file may be cut short.",
        )
    return found, len(cells[0])


def _entries(cells: list[Text], declared: _Declared, drop_zeros: bool) -> Words | str:
    """The ends of the edges kept or, if a row is wrong, what was expected."""
    expected = "two node numbers and a value" if declared.value_count else "two node numbers"
    if any(empty(column).any() for column in cells):
        return expected
    try:
        ends = np.stack([pc.ascii_ltrim(column, "+").cast(pa.int64()).to_numpy() for column in cells[:2]])
        values = [_floats(column) for column in cells[2:]] if drop_zeros else []
    except pa.ArrowInvalid:
        return expected
    if ends.min(initial=1) < 1 or ends.max(initial=0) > declared.node_count:
        return f"nodes from 1 to {declared.node_count:,}"
    return (ends[:, np.any(values, axis=0)] if values else ends).astype(np.uint32)


def _floats(cells: Text) -> np.ndarray:
    return pc.replace_substring(pc.ascii_lower(cells), "d", "e").cast(pa.float64()).to_numpy()  # Fortran writes 1D0
