"""Which columns of a table are an edge's source, target and kind. Files and DataFrames follow the same rules."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from vyrelab.errors import InputError, InputTypeError, OutOfRangeError, UnknownNameError
from vyrelab.traversal.labels import shown, shown_few

Column = str | int | None

_SOURCE_WORDS = "source", "src", "from", "origin"
_TARGET_WORDS = "target", "dst", "dest", "destination", "to", "tgt", "trg"
_USUAL_PAIRS = [
    *((source, target) for source in _SOURCE_WORDS for target in _TARGET_WORDS),
    *(("caller", "callee"), ("parent", "child"), ("head", "tail"), ("subject", "object"), ("start", "end")),
    *((f"{word}1", f"{word}2") for word in ("node", "id", "nodeid", "vertex")),
    *(("nodea", "nodeb"), ("sender", "receiver"), ("sender", "recipient"), ("follower", "followee")),
]
_ROW_NUMBER_WORDS = "", "id", "index", "row", "no", "edge", "unnamed0"
_ATTRIBUTE_WORDS = "weight", "time", "timestamp", "date"
_CHOOSE = "Choose with source= and target=, by name or by position from 0."
DIRECTION_WORDS = {"directed": False, "undirected": True, "mutual": True}  # Gephi's: whether an edge goes both ways


def _word(name: Hashable) -> str:
    """The word at the heart of a column's name: `FromNodeId`, `from_id` and `From` are all `from`."""
    return re.sub(r"(?<=...)(node|vertex|n(?=id))?(id|name)?$|(?<=^to)(node)?(id|name)?$", "", _letters(name))


def _letters(name: Hashable) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


def usual_ends(names: Sequence[Hashable]) -> tuple[int, int] | None:
    """The positions of a pair of names such as source and target, if there is one."""
    words = [_word(name) for name in names]
    for pair in _USUAL_PAIRS:
        if set(pair).issubset(words):
            source, target = (_only([at for at, it in enumerate(words) if it == word], names, word) for word in pair)
            return source, target
    return None


def _only(found: list[int], names: Sequence[Hashable], word: str) -> int:
    exact = [at for at in found if _letters(names[at]) == word] or found
    if len(exact) > 1:
        rivals = [names[at] for at in exact]
        raise InputError(f"Columns {shown_few(exact)} ({shown_few(rivals)}) could each be the {word}.", _CHOOSE)
    return exact[0]


def named(names: Sequence[Hashable], name: str) -> list[int]:
    """The columns with this name or, if there is none, with it in another letter case."""
    exact = [at for at, other in enumerate(names) if other == name]
    return exact or [at for at, other in enumerate(names) if str(other).strip().casefold() == name.strip().casefold()]


def choose(names: Sequence[Hashable], width: int, source: Column, target: Column, kind: Column) -> list[int]:
    """The positions of the source, the target and, if asked for, the kind. `names` is empty with no header."""
    asked = {"source": source, "target": target, "kind": kind}
    chosen = {what: _position(names, width, column, what) for what, column in asked.items() if column is not None}
    if source is None or target is None:
        free = [at for at in range(width) if at not in chosen.values()]
        if len(free) > 2 and free[0] < len(names) and _word(names[free[0]]) in _ROW_NUMBER_WORDS:
            del free[0]
        nodes = [at for at in free if at >= len(names) or _letters(names[at]) not in _ATTRIBUTE_WORDS]
        free = nodes if len(nodes) > 1 else free
        usual = usual_ends(names)
        for side, (what, opposite) in enumerate([("source", _TARGET_WORDS), ("target", _SOURCE_WORDS)]):
            if what not in chosen:
                candidates = [usual[side], usual[1 - side], *free] if usual else free
                left = [at for at in candidates if at not in chosen.values()]
                if not left:
                    raise InputError(f"No column is left for the {what}, among {width}.", "Give an edge two columns.")
                if not usual and left[0] < len(names) and _word(names[left[0]]) in opposite:
                    raise InputError(f"No column is named as the {what}, among {shown_few(names)}.", _CHOOSE)
                chosen[what] = left[0]
    if chosen["source"] == chosen["target"]:
        raise InputError(f"source and target are both column {chosen['source']}.", "Name two different columns.")
    return [chosen[what] for what in asked if what in chosen]


def _position(names: Sequence[Hashable], width: int, column: Any, what: str) -> int:
    if isinstance(column, str):
        if len(found := named(names, column)) == 1:
            return found[0]
        if found:
            raise InputError(f"{what}: columns {shown_few(found)} are all named {shown(column)}.", "Give its position.")
        fix = f"Use one of {shown_few(names)}" if len(names) else "No header holds that name. Use a name it has"
        raise UnknownNameError(f"{what}: there is no column {shown(column)}.", f"{fix}, or a position from 0.")
    if isinstance(column, bool) or not isinstance(column, int | np.integer):
        raise InputTypeError(f"Expected a column for {what}, got {shown(column)}.", "Pass its name or its position.")
    if not 0 <= column < width:
        raise OutOfRangeError(f"{what}: there is no column {column} among {width}.", "Count columns from 0.")
    return int(column)
