"""Formats that declare their size and number their nodes from 1: Matrix Market, DIMACS and PACE."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from vyrelab.errors import InputError
from vyrelab.traversal.arcs import GraphParts, Words, check_size, from_kinds
from vyrelab.traversal.conversions import square_size
from vyrelab.traversal.labels import shown
from vyrelab.traversal.readers.integers import plain_integers
from vyrelab.traversal.readers.options import ReadOptions
from vyrelab.traversal.readers.text import Lines, parsed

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


def read_matrix_market(blocks: Iterator[Lines], options: ReadOptions) -> GraphParts:
    options.only("a Matrix Market file", "directed", "drop_zeros")
    at, banner, blocks = _next_line(blocks, "")
    match banner.lower().split()[1:]:
        case ["matrix", "coordinate", field, symmetry] if field in _MATRIX_VALUES and symmetry in _MATRIX_SYMMETRIES:
            at, line, blocks = _next_line(blocks, "%")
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
    rows, columns, entries = _counts(at, line, line.split(), "ROWS COLUMNS ENTRIES")
    nodes, directed = square_size((rows, columns)), symmetry == "general"
    return _read_edges(blocks, _Declared(at, nodes, entries, directed, "%", value_count=_MATRIX_VALUES[field]), options)


def read_dimacs(blocks: Iterator[Lines], options: ReadOptions) -> GraphParts:
    options.only("a DIMACS or PACE file", "directed")
    at, line, blocks = _next_line(blocks, "c#%")
    words = line.lower().split()
    if len(words) < 2 or words[0] != "p" or words[1] not in PROBLEMS:
        raise InputError(
            f"Line {at:,}: expected a line such as 'p sp NODES EDGES', got {shown(line)}.",
            f"Name one of the problems {', '.join(PROBLEMS)}. For a plain edge list, pass header=False.",
        )
    nodes, edges = _counts(at, line, words[2:], "NODES EDGES")
    directed, edge_mark = PROBLEMS[words[1]]
    return _read_edges(blocks, _Declared(at, nodes, edges, directed, "cCnN#%", edge_mark), options)


def miscounted(line: int, declared: int, found: int) -> InputError:
    cause = f"Line {line:,} declares {declared:,} edges, but there are {found:,}."
    return InputError(cause, "If it was cut short, download or copy it again; else correct the count.")


def _next_line(blocks: Iterator[Lines], comment_marks: str) -> tuple[int, str, Iterator[Lines]]:
    """The next line that is no comment, with its number, and all that follows it."""
    for block in blocks:
        for at, line in enumerate(map(str.strip, block.lines()), block.line):
            if line and line[0] not in comment_marks:
                return at, line, itertools.chain([block.starting_at(at + 1)], blocks)
    raise InputError("It ends before the line that gives its size.", "Download or copy it again.")


def _counts(at: int, line: str, words: list[str], expected: str) -> list[int]:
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
    return GraphParts(arcs, pd.RangeIndex(1, declared.node_count + 1), directed=directed)


def _read_block(block: Lines, declared: _Declared, drop_zeros: bool) -> tuple[Words, int]:
    """The ends of the edges kept, and the count of all."""
    text = block.text
    if any(mark in text for mark in declared.comment_marks):
        text = re.sub(rf"(?m)^[ \t]*[{declared.comment_marks}].*", "", text)
    if declared.edge_mark:
        text = f"\n{text}".replace(f"\n{declared.edge_mark} ", "\n")[1:]
    ends = None if drop_zeros else plain_integers(text, " ", (0, 1), 2 + declared.value_count)
    if ends is not None and ends.min(initial=1) >= 1 and ends.max(initial=0) <= declared.node_count:
        return ends.astype(np.uint32), ends.shape[1]
    return _read_line_by_line(Lines(block.line, text), declared, drop_zeros)


def _read_line_by_line(block: Lines, declared: _Declared, drop_zeros: bool) -> tuple[Words, int]:
    """Read a block the slow way, which sees values and can say which line is wrong."""
    kept, count = [], 0
    for at, line in enumerate(block.lines(), block.line):
        if not (words := line.split()):
            continue
        if words[0].lower() == declared.edge_mark:
            del words[0]
        try:
            ends = int(words[0]), int(words[1])
            values = [float(words[2 + i].lower().replace("d", "e")) for i in range(declared.value_count)]  # Fortran
        except (ValueError, IndexError):
            expected = "two node numbers and a value" if declared.value_count else "two node numbers"
            cause = f"Line {at:,}: expected {expected}, got {shown(line)}."
            raise InputError(cause, "Correct that line; if it is the last, the file may be cut short.") from None
        if min(ends) < 1 or max(ends) > declared.node_count:
            raise InputError(
                f"Line {at:,}: expected nodes from 1 to {declared.node_count:,}, got {shown(line)}.",
                "Number the nodes from 1, or correct the declared count.",
            )
        count += 1
        if not drop_zeros or not values or any(values):
            kept.append(ends)
    return np.array(kept, np.uint32).reshape(-1, 2).T, count
