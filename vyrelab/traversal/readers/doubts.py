"""Warnings of a header, a comment or a slip that was read as a label, which only the whole file shows."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from vyrelab.traversal.labels import shown, shown_few
from vyrelab.traversal.readers.cells import PLAIN_INTEGER
from vyrelab.traversal.readers.layout import MARKS, Layout, is_number
from vyrelab.traversal.readers.options import ReadOptions

_FEW = 3


def doubts(columns: list[Any], layout: Layout, options: ReadOptions) -> Iterator[str]:
    """A warning for each sign that the file does not mean what it was read as."""
    sources, targets, *others = columns
    if isinstance(sources, pd.Categorical):
        yield from itertools.islice(_about_nodes(sources, targets, layout, options), 1)
    elif options.header is None and not layout.names and len(sources) > _FEW:
        yield from _about_the_first_numbers(sources, targets, layout)
    if options.kind is not None and isinstance(others[0], pd.Categorical):
        yield from _spelt_two_ways("kinds", others[0].categories.tolist(), lambda kind: _normal(kind).casefold())


def _about_the_first_numbers(sources: np.ndarray, targets: np.ndarray, layout: Layout) -> Iterator[str]:
    first, second = sources[0], targets[0]
    if second == len(sources) - 1 and first - max(sources[1:].max(), targets[1:].max()) in (0, 1):
        meaning = "the counts of nodes and edges"
    elif (first, second, layout.sep) == (0, 1, ",") and min(sources[1:].min(), targets[1:].min()) > 1:
        meaning = "the names that pandas gives to columns"
    else:
        return
    yield (
        f"Line {layout.first_line} was read as an edge, but {first} and {second} may be {meaning}. "
        "If so, pass header=True; if not, header=False."
    )


def _about_nodes(
    sources: pd.Categorical, targets: pd.Categorical, layout: Layout, options: ReadOptions
) -> Iterator[str]:
    labels = sources.categories.tolist()
    as_source, as_target = (np.bincount(ends.codes, minlength=len(labels)) for ends in (sources, targets))
    marked = np.flatnonzero(sources.categories.str.startswith(MARKS))
    if options.comment is None and layout.columns[0] == 0 and len(marked) and not as_target[marked].any():
        label = labels[marked[0]]
        yield (
            f"{shown(label)} starts a line and was read as a node. "
            f"If such lines are comments, pass comment={label[0]!r}; if not, comment=''."
        )
    if options.comment is None and (label := next((it for it in labels if " # " in it), None)):
        yield f"{shown(label)} was read as a node. Put remarks on lines of their own or, if it is one, pass comment=''."
    opens_bracket = (re.fullmatch(r"[(\[][^()\[\]]*", labels[at]) for at in np.flatnonzero(as_source))
    if options.sep is None and labels and all(opens_bracket):
        yield f"Every source opens a bracket, like {shown(sources[0])}. Remove them or, if they belong, pass sep=."
    if options.header is None:
        occurs_once = as_source + as_target == 1
        is_alone = occurs_once[sources.codes] & occurs_once[targets.codes]
        if not layout.names and is_alone[0] and is_alone.mean() < 0.4:
            yield (
                f"Line {layout.first_line} was read as an edge, but {shown(sources[0])} and {shown(targets[0])} occur "
                "nowhere else. If they are names of columns, pass header=True; if not, header=False."
            )
        names = [name for at, name in enumerate(layout.names) if at in layout.columns[:2] and name in labels]
        if names:
            yield (
                f"Line {layout.first_line - 1} was read as the header, but {shown(names[0])} is also a node. "
                "If that line is an edge, pass header=False; if not, header=True."
            )
    words = list(itertools.islice(itertools.filterfalse(PLAIN_INTEGER.fullmatch, labels), _FEW + 1))
    padded = all(word.isascii() and word.isdigit() for word in words)  # codes such as 007 are meant as text
    if not padded and ((len(words) <= _FEW and len(labels) > 3 * len(words)) or all(map(is_number, labels))):
        yield f"The labels are text, as typed, because these are no plain integers: {shown_few(words[:_FEW])}."
    if not all(map(str.isascii, labels)):
        yield from _spelt_two_ways("nodes", labels, _normal)


def _normal(label: str) -> str:
    return unicodedata.normalize("NFKC", label)


def _spelt_two_ways(what: str, labels: Iterable[str], fold: Callable[[str], str]) -> Iterator[str]:
    seen: dict[str, str] = {}
    for label in labels:
        if (other := seen.setdefault(fold(label), label)) != label:
            yield f"{other[:80]!a} and {label[:80]!a} look alike, but were read as two {what}."
            return
