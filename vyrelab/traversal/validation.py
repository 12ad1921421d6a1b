"""Checks on a caller's flags, counts and raw CSR arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vyrelab.errors import InputError, InputTypeError, UnknownNameError
from vyrelab.traversal.arcs import Arcs, Words, check_size

_MAX_WORD = (1 << 32) - 1


def checked_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputTypeError(f"Expected True or False for {name}, got {value!r}.", "Pass a bool.")
    return bool(value)


def check_choice(value: Any, name: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UnknownNameError(f"There is no {name} {value!r}.", f"Use one of {', '.join(map(repr, choices))}.")


def checked_count(value: Any, name: str, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise InputTypeError(f"Expected an integer for {name}, got {value!r}.", "Pass an int.")
    if value < 0 or (most is not None and value > most):
        bounds = "0 or more" if most is None else f"from 0 to {most:,}"
        raise InputError(f"Expected {name} to be {bounds}, got {value:,}.", f"Pass an integer that is {bounds}.")
    return int(value)


def checked_words(values: ArrayLike, name: str) -> Words:
    """A copy as uint32, refusing whatever the cast would change."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"Expected {name} to be flat, got nested rows.", "Pass one list of integers.") from None
    if array.ndim != 1:
        raise InputError(f"Expected {name} in one dimension, got the shape {array.shape}.", "Pass a flat array.")
    if array.size and array.dtype.kind not in "iu":
        raise InputTypeError(f"Expected integers for {name}, got {array.dtype}.", "Pass integers of up to 32 bits.")
    if array.size and (array.min() < 0 or array.max() > _MAX_WORD):
        at = int(np.argmax((array < 0) | (array > _MAX_WORD)))
        raise InputError(
            f"Expected {name} from 0 to {_MAX_WORD:,}, got {name}[{at}] = {array[at]}.",
            "Pass unsigned 32-bit values; CsrGraph.from_edges takes any ids.",
        )
    return array.astype(np.uint32)


def checked_arcs(node_count: int, offsets: ArrayLike, targets: ArrayLike, kind_masks: ArrayLike | None) -> Arcs:
    """Copies of a caller's arrays, if they are a valid CSR graph."""
    node_count = checked_count(node_count, "node_count")
    check_size(node_count)
    starts, ends = checked_words(offsets, "offsets"), checked_words(targets, "targets")
    masks = None if kind_masks is None else checked_words(kind_masks, "kind_masks")
    if not len(starts) and not len(ends):
        starts = np.zeros(node_count + 1, np.uint32)
    if len(starts) != node_count + 1:
        raise InputError(
            f"Expected {node_count + 1:,} offsets for {node_count:,} nodes, got {len(starts):,}.",
            "Give the start of each node's arcs, and then the arc count.",
        )
    if starts[0] != 0:
        raise InputError(f"Expected offsets to start at 0, got {starts[0]}.", "Count arcs from 0.")
    if (falls := starts[1:] < starts[:-1]).any():
        at = int(falls.argmax()) + 1
        raise InputError(
            f"Expected offsets never to fall, got offsets[{at}] = {starts[at]} after {starts[at - 1]}.",
            "Pass the running sum of the degrees.",
        )
    if starts[-1] != len(ends):
        raise InputError(
            f"Expected the last offset to be the number of targets, {len(ends):,}, got {starts[-1]:,}.",
            "Give one target for each arc that the offsets count.",
        )
    if len(ends) and ends.max() >= node_count:
        at = int(np.argmax(ends >= node_count))
        raise InputError(
            f"Expected targets below the node count, {node_count:,}, got targets[{at}] = {ends[at]}.",
            "Number the nodes from 0; CsrGraph.from_edges takes any ids.",
        )
    if masks is not None and len(masks) != len(ends):
        raise InputError(f"Expected {len(ends):,} kind_masks, got {len(masks):,}.", "Give one mask for each target.")
    return Arcs(starts, ends, masks)
