"""The chosen columns of an edge list.

Each block takes the fastest way that is sure to read it right: as plain integers, through pandas, or row by row. The
last is the definition, and the only one that raises errors, since it alone knows the line.
"""

import functools
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from vyrelab.errors import InputError
from vyrelab.traversal.labels import shown_few
from vyrelab.traversal.readers.integers import plain_integers
from vyrelab.traversal.readers.layout import Layout
from vyrelab.traversal.readers.text import Lines, parsed

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")

Cells = np.ndarray | pd.Series  # integers, or text


def read_columns(blocks: Iterable[Lines], layout: Layout) -> list[Any]:
    """An array of integers or a Categorical of text for each column. Sources and targets are of one type."""
    sources, targets, *others = zip(*parsed(lambda block: _read_block(block, layout), blocks), strict=True)
    return [*_joined([sources, targets]), *(column for parts in others for column in _joined([parts]))]


def _joined(columns: list[Sequence[Cells]]) -> list[Any]:
    """Each column in one piece: integers if every cell of them all is a plain one, else text."""
    if all(isinstance(part, np.ndarray) for parts in columns for part in parts):
        return [np.concatenate(parts) for parts in columns]
    cuts = [sum(map(len, parts)) for parts in columns[:-1]]
    parts = [part for parts in columns for part in parts]
    if all(isinstance(part, np.ndarray) or all(map(PLAIN_INTEGER.fullmatch, part)) for part in parts):
        return np.split(np.concatenate([it if isinstance(it, np.ndarray) else _integers(it) for it in parts]), cuts)
    codes, labels = pd.concat([pd.Series(part).astype(str) for part in parts], ignore_index=True).factorize()
    dtype = pd.CategoricalDtype(pd.Index(labels))
    return [pd.Categorical.from_codes(column, dtype=dtype) for column in np.split(codes, cuts)]


def _integers(cells: pd.Series) -> np.ndarray:
    values = list(map(int, cells.tolist()))
    return np.array(values, np.int64 if max(map(abs, values), default=0) < 1 << 63 else object)


def _read_block(block: Lines, layout: Layout) -> Sequence[Cells]:
    text = block.text
    if any(mark[0] in text for mark in layout.marks):
        marked = rf"\n[^\S\n]*(?:{'|'.join(map(re.escape, layout.marks))}).*"
        if '"' not in text:  # else a line may lie inside a cell
            is_comment = functools.cache(layout.is_comment)
            text = re.sub(marked, lambda line: "\n" if is_comment(line[0][1:]) else line[0], f"\n{text}")[1:]
        elif re.search(marked, f"\n{text}"):
            return _read_row_by_row(block, layout)
    if '"' not in text and (values := plain_integers(text, layout.sep, layout.columns)) is not None:
        return list(values)
    return _read_with_pandas(text, layout) or _read_row_by_row(block, layout)


def _read_with_pandas(text: str, layout: Layout) -> Sequence[Cells] | None:
    """The columns as text, or None if some row needs a closer look."""
    sep = re.escape(layout.sep)
    text = text.replace("\t", " ") if layout.sep == " " else text
    # pandas passes over stray quotes in silence, so it gets only cells that are wholly quoted, on one line.
    if '"' in text and not re.fullmatch(rf'(?:[^"]*+(?<![^{sep}\n])"[^"\n]*+"(?=[{sep}\n]))*+[^"]*+', text):
        return None
    words = layout.sep.join("x" * (max(layout.columns) + 1))  # a first row that makes every column text
    try:
        table = pd.read_csv(
            io.BytesIO(f"{words}\n{text}".encode()),
            sep=r"\s+" if layout.sep == " " else layout.sep,
            header=None,
            usecols=sorted(set(layout.columns)),
            na_filter=False,
            low_memory=False,
        )
    except ValueError:
        return None
    columns = [table[at].iloc[1:].str.strip() for at in layout.columns]
    source_name = layout.names[layout.columns[0] :][:1]
    return None if columns[0].isin(["", *source_name]).any() or (columns[1] == "").any() else columns


def _read_row_by_row(block: Lines, layout: Layout) -> Sequence[Cells]:
    columns: list[list[str]] = [[] for _ in layout.columns]
    for row in layout.rows(block):
        if tuple(row.cells) == layout.names:
            continue  # files joined end to end repeat their header
        cells = [row.cells[at] if at < len(row.cells) else "" for at in layout.columns]
        if not cells[0] or not cells[1]:
            side = cells.index("")
            raise InputError(
                f"Line {row.line:,}: there is no {('source', 'target')[side]} in column {layout.columns[side]} of "
                f"{shown_few(row.cells)}, split at {layout.sep!r}.",
                "Fill it in or remove the line, or start a remark with '# '. If it is the last, the file may be cut "
                "short. If the separator is another, pass sep=.",
            )
        for column, cell in zip(columns, cells, strict=True):
            column.append(cell)
    return [pd.Series(column, dtype=str) for column in columns]
