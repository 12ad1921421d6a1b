"""The user's names for nodes and kinds, to positions and back."""

import difflib
import heapq
import reprlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vyrelab.errors import InputError, InputTypeError, UnknownNameError, warn
from vyrelab.traversal.arcs import Words

_COLUMNS = range, np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray
_SINGLE, _FLAGS, _INTEGERS = (str, bytes, tuple), (bool, np.bool_), (int, np.integer)  # a union is made at each use
_SPELLCHECKED_LABELS = 50_000
_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 120


def shown(label: Any) -> str:
    """A label for a message: as Python would write it, and never long."""
    return _SHORT.repr(label.item() if isinstance(label, np.generic) else label)


def shown_few(labels: Any, most: int = 12) -> str:
    first = ", ".join(map(shown, labels[:most]))
    return f"{first} and {len(labels) - most:,} more" if len(labels) > most else first


def is_several(labels: Any, known: pd.Index | None = None) -> bool:
    """Whether this is several labels: anything that can be iterated, bar text, a tuple and one of the `known`."""
    if isinstance(labels, np.ndarray):
        return labels.ndim > 0
    if isinstance(labels, _SINGLE) or not isinstance(labels, Iterable):
        return False
    return isinstance(labels, _COLUMNS) or known is None or position(known, labels) is None


def as_index(values: Any, what: str) -> pd.Index:
    """A column of labels, each with the type that it came with. Tuples stay single labels."""
    if isinstance(values, str | bytes | Mapping | pd.DataFrame) or not isinstance(values, Iterable):
        raise InputTypeError(f"Expected a sequence of {what}, got {shown(values)}.", "Pass a list, array or Series.")
    if isinstance(values, pd.MultiIndex):
        return values.to_flat_index()
    if type(values).__module__.startswith("pyarrow"):  # whose items are boxes, not labels
        values = values.to_pandas()  # type: ignore[attr-defined]
    if len(shape := getattr(values, "shape", [0])) != 1:
        raise InputError(f"Expected {what} in one dimension, got the shape {shape}.", "Pass one column.")
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder())
    if isinstance(values, _COLUMNS):
        return pd.Index(values, tupleize_cols=False, copy=False)
    return narrowed(pd.Index(list(values), dtype=object, tupleize_cols=False))


def narrowed(objects: pd.Index) -> pd.Index:
    """The labels in the type that all share. Integers beside floats stay objects, or large ones would run together."""
    if not pd.api.types.infer_dtype(objects, skipna=False).startswith("mixed"):
        with suppress(UnicodeError):  # Arrow cannot hold the lone surrogates of undecodable file names
            return objects.infer_objects()
    return objects


def position(known: pd.Index, label: Any) -> int | None:
    """Where a label stands in `known`, if it does."""
    if not isinstance(label, Hashable) or isinstance(label, Iterator):  # pandas would use an iterator up
        return None
    try:
        found = known.get_loc(label)
    except (KeyError, TypeError, OverflowError, pd.errors.InvalidIndexError):
        return None
    return int(found) if isinstance(found, _INTEGERS) and (not _is_flag(label) or _is_flag(known[found])) else None


def positions(known: pd.Index, labels: Any, what: str) -> Words:
    """Where one label, each of several, or each that a mask picks, stands in `known`."""
    if not is_several(labels, known):
        labels = labels[()] if isinstance(labels, np.ndarray) else labels
        if (one := position(known, labels)) is not None:
            return np.array([one], np.uint32)
        labels = {labels} if _is_flag(labels) else [labels]
    if isinstance(labels, Mapping):
        is_mask = len(labels) and all(map(_is_flag, labels.values()))
        labels = [label for label in labels if not is_mask or labels[label]]
    wanted = as_index(labels, f"labels for {what}")
    is_mask = len(wanted) and wanted.inferred_type == "boolean" and known.dtype != bool and not isinstance(labels, Set)
    if is_mask and (picked := _picked(known, labels, wanted.fillna(False).to_numpy(bool), what)) is not None:
        return picked
    try:
        found = known.get_indexer(wanted)
    except TypeError as error:
        raise InputTypeError(f"{what}: {error}.", "Pass one label, or a flat list of labels.") from None
    if wanted.inferred_type.startswith(("boolean", "mixed")):  # to Python, True is 1
        found[[_is_flag(label) and position(known, label) is None for label in wanted]] = -1
    if len(unknown := wanted[found < 0]):
        raise UnknownNameError(f"{what}: the graph has no {shown_few(unknown, 5)}.", hint(known, unknown[0]))
    return found.astype(np.uint32)


def _is_flag(label: Any) -> bool:
    return isinstance(label, _FLAGS)


def _picked(known: pd.Index, given: Any, mask: NDArray[np.bool_], what: str) -> Words | None:
    """What flags pick, if they are a mask. A Series goes by its index, unless that only counts its rows."""
    is_series = isinstance(given, pd.Series)
    if is_series and not given.index.equals(pd.RangeIndex(len(given))):
        return np.sort(positions(known, given.index, f"the index of the mask for {what}")[mask])
    if len(mask) != len(known):
        return None
    if is_series and not given.index.equals(known):
        warn(
            f"{what}: the mask is not indexed by labels, so it is taken in the order of graph.labels, not in that "
            "of to_frame(). Pass mask.to_numpy() if that is right, or else the nodes, as in frame.node[mask]."
        )
    return np.flatnonzero(mask).astype(np.uint32)


def holding(known: pd.Index, text: Any) -> NDArray[np.bool_]:
    """Whether each label, as text, holds `text` in any letter case."""
    wanted = str(text).casefold()
    return np.fromiter((wanted in str(label).casefold() for label in known.tolist()), bool, len(known))


def hint(known: pd.Index, label: Any) -> str:
    """What to pass in place of an unknown label."""
    if _is_flag(label):
        return f"A mask needs a flag for each of the {len(known):,} labels, in their order."
    if isinstance(label, Iterable) and not isinstance(label, str | bytes):
        return f"A {type(label).__name__} is taken as one label. For several, pass a list."
    text = str(label).strip()
    near: list[Any] = [text]
    with suppress(ValueError):
        near.append(int(text))
    near = [other for other in near if other in known]
    if not near and pd.api.types.is_string_dtype(known):
        near = known[known.str.lstrip("0").str.lower() == text.lstrip("0").lower()].tolist()
        if not near and text:
            parts = known[holding(known, text)].tolist()
            near = heapq.nsmallest(3, parts, key=lambda name: (not name.endswith(text), text not in name, len(name)))
        if not near and len(known) <= _SPELLCHECKED_LABELS:
            near = difflib.get_close_matches(text[:200], known.tolist(), cutoff=0.8)
    if near:
        return f"Did you mean {' or '.join(map(shown, near[:3]))}?"
    return f"Use one of {shown_few(known)}." if len(known) else "The graph is empty: check what it was made from."
