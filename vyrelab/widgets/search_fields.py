"""The boxes of a search: a node, the kinds to follow, a pattern, and the kinds that call and return."""

import ast
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

from vyrelab.render.networks import kind_colour
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.labels import as_index, position
from vyrelab.traversal.patterns import quoted
from vyrelab.widgets.canvas import MOST_FOUND
from vyrelab.widgets.field import Chip, Field, Option
from vyrelab.widgets.names import Names

_MOST_CHIPS = 8


class NodeField(Field):
    """A node's label, or None. `note` says something of the node at a position, beside its name in the list."""

    guesses = True

    def __init__(self, label: str, graph: CsrGraph, names: Names, note: Callable[[int], str] = lambda _: "") -> None:
        self._graph, self._names, self._note = graph, names, note
        super().__init__(label, "any part of a name", "3 1 14em")

    def read(self, text: str) -> Any:
        return _label(self._graph.labels, text)

    def write(self, value: Any) -> str:
        return repr(value) if isinstance(value, str) and self.read(value) != value else super().write(value)

    def options(self, text: str) -> Iterator[Option]:
        exact = position(self._graph.labels, self.read(text))
        others = (node for node in islice(self._names.holding(text), MOST_FOUND) if node != exact)
        nodes = [*([] if exact is None else [exact]), *others]
        for node, label in zip(nodes, self._graph.labels[nodes].tolist(), strict=True):
            yield label, f"{self.write(label)}{self._note(node)}"


class KindsField(Field):
    """A tuple of kinds. Picking one while all are chosen leaves only that one, and after that adds or removes it."""

    guesses = True

    def __init__(self, graph: CsrGraph) -> None:
        self._kinds, self._index = graph.kinds, as_index(graph.kinds, "kinds")
        self._names = Names(self._index)
        super().__init__("Kinds", "", "1 1 auto", graph.kinds)

    def read(self, text: str) -> Any:
        return self.value if (kind := _label(self._index, text)) is None else self._picked(kind)

    def write(self, value: Any) -> str:
        return ""

    def prompt(self) -> str:
        return f"{len(self.value):,} of {len(self._kinds):,}: type to pick"

    def options(self, text: str) -> Iterator[Option]:
        found, chosen = [self._kinds[k] for k in self._names.holding(text)], set(self.value)
        for kind in found[: MOST_FOUND - 2]:
            yield self._picked(kind), f"{kind}  ✓" if kind in chosen and not self._has_all else str(kind)
        if text and found and self._has_all:
            yield self._toggled(found[0]), f"all but {found[0]}"
        if text and len(found) > 1:
            together = tuple(dict.fromkeys([*(() if self._has_all else self.value), *found]))
            yield together, f"all {len(found):,} that hold {text}"

    def chips(self) -> list[Chip]:
        """Each of a few kinds. Of many, those that are chosen or, if they are fewer, those that are not."""
        chosen = set(self.value)
        shown, mostly = list(enumerate(self._kinds)), 2 * len(chosen) > len(self._kinds)
        if len(shown) > _MOST_CHIPS:
            shown = [(k, kind) for k, kind in shown if (kind in chosen) != mostly][:_MOST_CHIPS]
        each = (Chip(str(kind), self._toggled(kind), kind_colour(k), kind in chosen) for k, kind in shown)
        return [Chip("All", self._kinds), Chip("None", ()), *each]

    @property
    def _has_all(self) -> bool:
        return len(self.value) == len(self._kinds)

    def _picked(self, kind: Hashable) -> tuple[Hashable, ...]:
        return (kind,) if self._has_all else self._toggled(kind)

    def _toggled(self, kind: Hashable) -> tuple[Hashable, ...]:
        return tuple(each for each in self.value if each != kind) if kind in self.value else (*self.value, kind)


class PatternField(Field):
    """A pattern, whose last word is completed as a kind."""

    def __init__(self, graph: CsrGraph) -> None:
        self._kinds, self._names = graph.kinds, Names(as_index(graph.kinds, "kinds"))
        example = " ".join(quoted(kind) + sign for kind, sign in zip(graph.kinds, ("*", ""), strict=False))
        super().__init__("Pattern", f"such as {example if 0 < len(example) <= 24 else '. .+'}", "4 1 14em")

    def options(self, text: str) -> Iterator[Option]:
        word = re.split(r"[\s|*+?()^]", text)[-1]
        for k in self._names.holding(word.lstrip("\"'")) if word and word != "." else ():
            if (name := quoted(self._kinds[k])) != word:
                yield text.removesuffix(word) + name, name


class MatchedField(Field):
    """The kind that calls and the kind that returns, or None. It offers the kinds that have sites."""

    guesses = True

    def __init__(self, graph: CsrGraph) -> None:
        self._graph, self._index = graph, as_index(graph.kinds, "kinds")
        super().__init__("Matched", "call / return", "1 1 13em")

    @cached_property
    def _sited(self) -> list[Hashable]:
        edges = self._graph.to_pandas()
        sited = set(edges.kind[edges.site.notna()].unique()) if "site" in edges else set()
        return [kind for kind in self._graph.kinds if kind in sited]

    def read(self, text: str) -> Any:
        return tuple(_label(self._index, part) for part in _halves(text)) or None

    def write(self, value: Any) -> str:
        return " / ".join(map(str, value)) if isinstance(value, tuple | list) else super().write(value)

    def options(self, text: str) -> Iterator[Option]:
        parts = [*_halves(text.casefold()), "", ""][:2]
        calls, returns = ([kind for kind in self._sited if part in str(kind).casefold()] for part in parts)
        return (((call, back), self.write((call, back))) for call in calls for back in returns if call != back)


def _halves(text: str) -> list[str]:
    return [part.strip() for part in text.split(" / " if " / " in text else "/" if "/" in text else None, 1)]


def _label(known: Any, text: str) -> Any:
    """The label that was typed: `7` is the number and `(0, 1)` the tuple if that is known, else text."""
    with suppress(ValueError, SyntaxError, TypeError, OverflowError, MemoryError, RecursionError):
        if position(known, literal := ast.literal_eval(text.strip())) is not None:
            return literal
    return text.strip() or None
