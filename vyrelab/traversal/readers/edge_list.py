"""Edge lists: delimited text with an edge on each line, as SNAP, KONECT, Gephi and spreadsheets write it."""

import csv
import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from vyrelab.errors import InputError, LimitError, warn
from vyrelab.traversal.arcs import check_size
from vyrelab.traversal.conversions import from_columns, from_stated_directions
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.labels import listed, shown
from vyrelab.traversal.readers.layout import MARKS, Layout, detect
from vyrelab.traversal.readers.options import Options
from vyrelab.traversal.readers.text import Block, plain_integers

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_KONECT = re.compile(
    r"\s*%\s*(sym|asym|bip)\b.*\n(?:\s*%\s*(\d{1,30})(?:[ \t]+(\d{1,30})[ \t]+(\d{1,30}))?\s*\n)?", re.I
)
_SNAP_EDGES = re.compile(r"^# Nodes: \d+\s+Edges: (\d{1,30})", re.MULTILINE)
_MAX_HEAD = 4 << 20
MAX_ISOLATED = 1 << 21


class _Labels:
    """Columns that share one set of labels, gathered block by block as integers or as text."""

    def __init__(self, width: int) -> None:
        self.numbers: dict[str, int] = defaultdict(itertools.count().__next__)
        self._parts: list[tuple[bool, np.ndarray]] = [(False, np.empty((width, 0), np.int32))]

    def add_integers(self, values: np.ndarray) -> None:
        fits = max(-values.min(initial=0), values.max(initial=0)) < 1 << 31
        self._parts.append((False, values.astype(np.int32) if fits else values.copy()))

    def add_text(self, columns: list[list[str]]) -> None:
        codes = [np.fromiter(map(self.numbers.__getitem__, cells), np.int32, len(cells)) for cells in columns]
        self._parts.append((True, np.stack(codes)))

    def finish(self) -> list[Any]:
        """Integers if every label is a plain one, else text."""
        parts, self._parts = self._parts, []
        if all(map(_PLAIN_INTEGER.fullmatch, self.numbers)):
            values = [int(label) for label in self.numbers]
            table = np.array(values, np.int64 if max(map(abs, values), default=0) < 1 << 63 else object)
            return list(np.concatenate([table[part] if is_text else part for is_text, part in parts], axis=1))
        codes = np.concatenate([part if is_text else self._as_text(part) for is_text, part in parts], axis=1)
        labels = pd.CategoricalDtype(list(self.numbers))
        return [pd.Categorical.from_codes(column, dtype=labels) for column in codes]

    def _as_text(self, values: np.ndarray) -> np.ndarray:
        codes, distinct = pd.factorize(values.ravel())
        return np.array([self.numbers[str(value)] for value in distinct.tolist()], np.int32)[codes].reshape(
            values.shape
        )


def read_edge_list(blocks: Iterator[Block], options: Options) -> CsrGraph:
    options.only("an edge list", "source", "target", "kind", "directed", "header", "sep", "comment")
    head = _head(blocks)
    layout = detect(head, options)
    ends, extras = _Labels(2), [_Labels(1) for _ in layout.columns[2:]]
    for block in itertools.chain([head.starting_at(layout.first_line)], blocks):
        plain = not any(mark[0] in block.text and _starts_a_line(mark, block.text) for mark in layout.marks)
        values = plain_integers(block.text, layout.sep, layout.columns) if plain and '"' not in block.text else None
        if values is not None:
            ends.add_integers(values[:2])
            for extra, column in zip(extras, values[2:], strict=True):
                extra.add_integers(column[None])
        else:
            cells = (_regular_cells(block, layout) if plain else None) or _checked_cells(block, layout)
            ends.add_text(cells[:2])
            for extra, words in zip(extras, cells[2:], strict=True):
                extra.add_text([words])
    columns = [column for labels in (ends, *extras) for column in labels.finish()]
    if isinstance(columns[0], pd.Categorical):
        _warn_of_doubts(columns[0], columns[1], layout, options)

    if konect := _KONECT.match(head.text):
        return _konect_graph(columns[: 2 + (options.kind is not None)], konect, options)
    if (snap := _SNAP_EDGES.search(head.text)) and len(columns[0]) < int(snap[1]):
        warn(f"The file's comment counts {int(snap[1]):,} edges, but it has {len(columns[0]):,}. It may be cut short.")
    if len(columns) > 2 + (options.kind is not None):
        types = columns.pop()
        if (graph := from_stated_directions(columns, types)) is not None:
            return graph
    return from_columns(columns, options.is_directed())


def _head(blocks: Iterator[Block]) -> Block:
    """The first block and, while they hold little but comments, the next ones."""
    texts, size = [], 0
    for block in blocks:
        texts.append(block.text)
        size += len(block.text)
        if size > _MAX_HEAD or len(re.findall(r"(?m)^[ \t]*(?![#%]\s)\S", block.text)) > 100:
            break
    return Block(1, "".join(texts))


def _starts_a_line(mark: str, text: str) -> bool:
    return re.search(rf"\n[^\S\n]*{re.escape(mark)}", f"\n{text}") is not None


def _regular_cells(block: Block, layout: Layout) -> list[list[str]] | None:
    """The chosen columns with no Python code run for each row, or None if some row needs a closer look."""
    rows = filter(None, layout.split(block.text.replace("\n", "\n\0").split("\0")))
    try:
        cells = list(map(str.strip, itertools.chain.from_iterable(map(operator.itemgetter(*layout.columns), rows))))
    except (csv.Error, IndexError):
        return None
    columns = [cells[at :: len(layout.columns)] for at in range(len(layout.columns))]
    if (
        "" in columns[0]
        or "" in columns[1]
        or any(name in columns[0] for name in layout.names[layout.columns[0] :][:1])
    ):
        return None
    return columns


def _checked_cells(block: Block, layout: Layout) -> list[list[str]]:
    columns: list[list[str]] = [[] for _ in layout.columns]
    for row in layout.rows(block):
        if tuple(row.cells) == layout.names:
            continue  # files joined end to end repeat their header
        cells = [row.cells[at] if at < len(row.cells) else "" for at in layout.columns]
        if not cells[0] or not cells[1]:
            side = 1 if cells[0] else 0
            raise InputError(
                f"Line {row.line:,}: there is no {('source', 'target')[side]} in column {layout.columns[side]} of "
                f"{listed(row.cells)}, split at {layout.sep!r}.",
                "Fill it in or remove the line, or start a remark with '# '. If it is the last, the file may be cut "
                "short. If the separator is another, pass sep=.",
            )
        for column, cell in zip(columns, cells, strict=True):
            column.append(cell)
    return columns


def _warn_of_doubts(sources: pd.Categorical, targets: pd.Categorical, layout: Layout, options: Options) -> None:
    """Text labels can hide a header, a comment or a typing slip. Only the whole file shows which."""
    labels = sources.categories
    as_source, as_target = (np.bincount(ends.codes, minlength=len(labels)) for ends in (sources, targets))
    marked = np.asarray(labels.str.startswith(MARKS))
    is_alone = (as_source + as_target == 1)[sources.codes] & (as_source + as_target == 1)[targets.codes]
    words = list(itertools.islice(itertools.filterfalse(_PLAIN_INTEGER.fullmatch, labels.tolist()), 4))
    if options.comment is None and layout.columns[0] == 0 and marked.any() and not as_target[marked].any():
        label = labels[marked][0]
        warn(
            f"{shown(label)} starts a line and was read as a node. "
            f"If such lines are comments, pass comment={label[0]!r}; if not, comment=''."
        )
    elif options.header is None and not layout.names and is_alone[0] and is_alone.mean() < 0.4:
        warn(
            f"Line {layout.first_line} was read as an edge, but {shown(sources[0])} and {shown(targets[0])} occur "
            "nowhere else. If they are names of columns, pass header=True; if not, header=False."
        )
    elif len(words) < 4 and len(labels) > 10 * len(words):
        warn(f"The labels are text, because of {listed(words)}; all the others are integers.")


def _konect_graph(columns: list[Any], preamble: re.Match[str], options: Options) -> CsrGraph:
    """KONECT states the direction and often the counts. Each side of a bipartite graph is numbered from 1."""
    form, (edge_count, *sides) = preamble[1].lower(), (int(count or 0) for count in preamble.groups()[1:])
    directed = options.is_directed(form == "asym")
    check_size(node_count := sum(sides) if form == "bip" else max(sides))
    if node_count > 2 * len(columns[0]) + MAX_ISOLATED:
        raise LimitError(
            f"Line 2 declares {node_count:,} nodes, of which over {MAX_ISOLATED:,} would have no edge.",
            "Correct the counts, or remove that line to read only the nodes with edges.",
        )
    if len(columns[0]) < edge_count:
        raise InputError(
            f"Line 2 declares {edge_count:,} edges, but there are {len(columns[0]):,}.",
            "If it was cut short, download or copy it again; else correct the count.",
        )
    if form != "bip":
        numbered = all(ends.dtype.kind == "i" and ((ends >= 1) & (ends <= max(sides))).all() for ends in columns[:2])
        return from_columns(columns, directed, nodes=range(1, max(sides) + 1) if numbered else ())
    names = "left", "right"
    ends = [
        pd.Categorical(it).rename_categories(f"{name}:{{}}".format) for name, it in zip(names, columns, strict=False)
    ]
    nodes = [f"{name}:{node}" for name, count in zip(names, sides, strict=True) for node in range(1, count + 1)]
    return from_columns([*ends, *columns[2:]], directed, nodes)
