"""Warnings of a header, a comment or a slip that was read as part of the graph."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import pandas as pd

from vyrelab.traversal.arcs import GraphParts
from vyrelab.traversal.columns import paired
from vyrelab.traversal.ends import is_number
from vyrelab.traversal.labels import shown, shown_few
from vyrelab.traversal.readers.cells import PLAIN_INTEGER
from vyrelab.traversal.readers.layout import MARKS, Layout
from vyrelab.traversal.readers.options import ReadOptions

_FEW = 3
_normal = partial(unicodedata.normalize, "NFKC")


def doubts(graph: GraphParts, ends: list[pd.Series], at: list[int], layout: Layout, asked: ReadOptions) -> list[str]:
    """A warning for each sign that the file does not mean what it was read as. `at` is the columns that were read."""
    signs = [_spelt_two_ways("kinds", map(str, graph.kinds), lambda kind: _normal(kind).casefold())]
    signs += [_about_the_first_edge(graph, ends, layout)] if asked.header is None and not layout.names else []
    signs += [_about_labels(graph.labels, ends[1], at, layout, asked)] if ends[0].dtype.type is str else []
    return [doubt for sign in signs for doubt in itertools.islice(sign, 1)]


def doubts_about_rows(layout: Layout, at: list[int]) -> Iterator[str]:
    """Signs, in the first rows, that labels were split or that a row lists several targets."""
    for row in layout.body:
        if re.fullmatch(r"[^][()]*[([][^][()]*", "".join(row[at[0] :][:1])) and row[-1].endswith((")", "]")):
            yield f"A source opens a bracket, and was split off: {shown_few(row)}. Quote such labels, or pass sep=."
    rows = [list(itertools.takewhile(lambda cell: cell[:1] not in "#{", row)) for row in layout.body]
    widths, used, sources = set(map(len, rows)), max(at) + 1, {row[0] for row in rows if row}
    if (
        len(layout.names) <= at[1] + 1 == used
        and used in widths
        and (longer := [row for row in rows if len(row) > used])
    ):
        is_worded = not is_number(longer[0][0]) and longer[0][used][0].isalpha()
        has_nodes = any(cell in sources for row in longer for cell in row[used:])
        is_a_list = is_worded or len(sources) == len(rows) or rows[0][:1] == [str(len(rows) - 1)]
        if (is_worded and layout.sep == " ") or len(widths) > _FEW or (has_nodes and is_a_list):
            lists = "'sif'" if used == 3 else "'adjlist' or 'metis'"
            yield (
                f"Only some rows go on after their target, as {shown_few(longer[0])} does. If those are more targets, "
                f"pass format={lists}. If labels were split at blanks, quote them. Else pass format='edgelist'."
            )


def _about_the_first_edge(graph: GraphParts, ends: list[pd.Series], layout: Layout) -> Iterator[str]:
    first, rest, count, meaning = layout.body[0], [column[1:] for column in ends], len(ends[0]) - 1, ""
    if ends[0].dtype.type is str:
        recurs = any((column == end[0]).any() for column in rest for end in ends)
        is_dense = len(graph.labels) - 2 <= 1.5 * count  # else many edges stand alone
        if count > 1 and not recurs and (is_dense or paired(ends[0][0], ends[1][0])):
            meaning = "names of columns, as they occur nowhere else"
    elif count >= _FEW and [*first[:2], layout.sep] == ["0", "1", ","] and min(it.min() for it in rest) > 1:
        meaning = "the names that pandas gives to columns"
    elif count >= _FEW and str(count) in first[:3]:
        counts_nodes = str(count) in first[1:] and ends[0][0] - max(it.max() for it in rest) in (0, 1)
        meaning = "the counts of nodes and edges" if counts_nodes or len(first) < len(layout.body[-1]) else ""
    if meaning:
        said = f"Line {layout.first_line} was read as an edge, but {shown_few(first)} may be {meaning}."
        yield f"{said} If so, pass header=True; if not, header=False."


def _about_labels(labels: pd.Index, to: pd.Series, at: list[int], layout: Layout, asked: ReadOptions) -> Iterator[str]:
    if asked.comment is None:
        marked = labels[labels.str.startswith(MARKS)].tolist() if at[0] == 0 else []
        if marked and not to.str.startswith(mark := marked[0][0]).any():
            yield f"{shown(marked[0])} was read as a node. For a comment, pass comment={mark!r}; else comment=''."
        for label in labels[labels.str.contains(" # ", regex=False)]:
            yield f"{shown(label)} was read as a node. Put remarks on lines of their own, or pass comment=''."
    for name in (name for end in at[:2] for name in layout.names[end : end + 1]):
        if asked.header is None and (labels == name).any():
            yield f"The header's {shown(name)} is also a node. If that line is an edge, pass header=False; else True."
    words = list(itertools.islice(itertools.filterfalse(PLAIN_INTEGER.fullmatch, labels), _FEW + 1))
    padded = all(word.isascii() and word.isdigit() for word in words)  # codes such as 007 are meant as text
    if not padded and ((len(words) <= _FEW and len(labels) > 3 * len(words)) or all(map(is_number, labels))):
        yield f"The labels are text, as typed, because these are no plain integers: {shown_few(words[:_FEW])}."
    if labels.str.contains(r"[^ -~]").any():
        yield from _spelt_two_ways("nodes", labels.tolist(), _normal)


def _spelt_two_ways(what: str, labels: Iterable[str], fold: Callable[[str], str]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault(fold(label), label)) != label:
            yield f"{other[:80]!a} and {label[:80]!a} look alike, but were read as two {what}."
