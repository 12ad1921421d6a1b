"""Which columns of a table are an edge's source, target, kind and site, going by their names alone."""

import itertools
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vyrelab.errors import InputError, InputTypeError, OutOfRangeError, UnknownNameError
from vyrelab.traversal.labels import shown, shown_few

Column = str | int | None

_SOURCE_WORDS = "source", "src", "from", "origin", "quelle", "origen", "origem", "origine"
_TARGET_WORDS = "target", "dst", "dest", "destination", "to", "tgt", "trg", "ziel", "cible", "destino", "destinazione"
_USUAL_PAIRS = [
    *((source, target) for source in _SOURCE_WORDS for target in _TARGET_WORDS),
    *(("caller", "callee"), ("parent", "child"), ("head", "tail"), ("subject", "object"), ("start", "end")),
    *((f"{word}1", f"{word}2") for word in ("node", "id", "nodeid", "vertex")),
    *(("nodea", "nodeb"), ("sender", "receiver"), ("sender", "recipient"), ("follower", "followee")),
]
_ROW_NUMBER_WORDS = "", "id", "index", "row", "no", "edge", "unnamed0"
_ATTRIBUTE_WORDS = "weight", "time", "timestamp", "date", "indexlevel0"
# Words that tell two names apart, as in protein1 and protein2. They are too common to name the ends on their own.
_TWINS = [("1", "2"), ("0", "1"), ("a", "b"), ("u", "v"), ("i", "j"), ("x", "y"), ("init", "term"), ("left", "right")]
_CHOOSE = "Choose with source= and target=, by name or by position from 0."


class Asked(NamedTuple):
    """The columns that the caller named."""

    source: Column = None
    target: Column = None
    kind: Column = None
    site: Column = None


def _word(name: Hashable) -> str:
    """The word at the heart of a column's name: `FromNodeId`, `from_id` and `From` are all `from`."""
    if neo4j := re.search(r":(START|END)_ID\b", str(name), re.IGNORECASE):
        return neo4j[1].lower()
    return re.sub(r"(?<=...)(node|vertex|n(?=id))?(id|name)?$|(?<=^to)(node)?(id|name)?$", "", _letters(name))


def _letters(name: Hashable) -> str:
    return re.sub(r"[\W_]", "", str(name).casefold())


def usual_ends(names: Sequence[Hashable]) -> tuple[int, int] | None:
    """The positions of a pair of names such as source and target, if there is one."""
    words = [_word(name) for name in names]
    for pair in _USUAL_PAIRS:
        if set(pair).issubset(words):
            source, target = (_only([at for at, it in enumerate(words) if it == word], names, word) for word in pair)
            # A triple goes from head to tail and an arc from tail to head. Both are written in that order.
            return (target, source) if pair == ("head", "tail") and target < source else (source, target)
    return None


def has_usual_ends(names: Sequence[Hashable]) -> bool:
    words = set(map(_word, names))
    return any(words.issuperset(pair) for pair in _USUAL_PAIRS)


def paired(first: Hashable, second: Hashable, twins: Sequence[tuple[str, str]] = _TWINS) -> bool:
    """Whether two names differ in just one word, as those of a source and its target do: src_ip and dst_ip, u and v."""
    words = (re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", str(name)) for name in (first, second))
    differing = [(a.lower(), b.lower()) for a, b in itertools.zip_longest(*words, fillvalue="") if a != b]
    return isinstance(first, str) and len(differing) == 1 and differing[0] in (*_USUAL_PAIRS, *twins)


def is_attribute(names: Sequence[Hashable], at: int) -> bool:
    return at < len(names) and _letters(names[at]) in _ATTRIBUTE_WORDS


def are_named(names: Sequence[Hashable], asked: Asked) -> bool:
    """Whether the caller or the header says which columns are the ends.

    A bare start and end may be times, and so may a late from and to. A source after the target may be a row's origin.
    """
    if asked.source is not None and asked.target is not None:
        return True
    if (usual := usual_ends(names)) is None or max(usual) < 2:
        return usual is not None
    source, word = usual[0], _letters(names[usual[0]])
    return not (starts_times(names) or (word == "from" and min(usual) > 1) or (word == "source" and source > usual[1]))


def starts_times(names: Sequence[Hashable]) -> bool:
    """Whether the names that would be taken for the ends are a bare start and end."""
    return (usual := usual_ends(names)) is not None and _letters(names[usual[0]]) == "start"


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


def choose(names: Sequence[Hashable], width: int, asked: Asked) -> list[int]:
    """The positions of the source, the target, and any kind and site. `names` is empty with no header."""
    if asked.kind is None and asked.site is not None:
        raise InputError("site= was given, but no kinds to tell calls from returns.", "Pass kind= too.")
    chosen = {what: _position(names, width, it, what) for what, it in asked._asdict().items() if it is not None}
    if asked.source is None or asked.target is None:
        free = [at for at in range(width) if at not in chosen.values()]
        is_a_tree = (
            any(_word(name) == "parent" for name in names[1:2]) and _word(names[0]) == "id"
        )  # whose ids are nodes
        if len(free) > 2 and free[0] < len(names) and _word(names[free[0]]) in _ROW_NUMBER_WORDS and not is_a_tree:
            del free[0]
        nodes = [at for at in free if not is_attribute(names, at)]
        free = nodes if len(nodes) > 1 else free
        if len(free) > 1 and free[1] < len(names) and paired(names[free[1]], names[free[0]], twins=()):
            free[:2] = free[1], free[0]
        usual = usual_ends(names)
        for side, (what, opposite) in enumerate([("source", _TARGET_WORDS), ("target", _SOURCE_WORDS)]):
            if what in chosen:
                continue
            if usual and usual[side] in (chosen.get("kind"), chosen.get("site")):
                others = [name for at, name in enumerate(names) if at not in usual]
                raise InputError(
                    f"Column {usual[side]}, {shown(names[usual[side]])}, is an end of the edges, not a kind or a site.",
                    f"Count from 0, or pass a name, among {shown_few(others) or 'none'}. If you do mean it, "
                    "pass source= and target= too.",
                )
            candidates = [usual[side], usual[1 - side], *free] if usual else free
            left = [at for at in candidates if at not in chosen.values()]
            if not left:
                raise InputError(f"No column is left for the {what}, among {width}.", "Give an edge two columns.")
            if not usual and left[0] < len(names) and _word(names[left[0]]) in opposite:
                raise InputError(f"No column is named as the {what}, among {shown_few(names)}.", _CHOOSE)
            chosen[what] = left[0]
    if chosen["source"] == chosen["target"]:
        raise InputError(f"source and target are both column {chosen['source']}.", "Name two different columns.")
    return [chosen[what] for what in Asked._fields if what in chosen]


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
