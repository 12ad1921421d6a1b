"""Nested tuples, lists and dicts, as functions take and return them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


def map_leaves(tree: Any, change: Callable[[Any, tuple[Any, ...]], Any], path: tuple[Any, ...] = ()) -> Any:
    """The same structure, with `change(leaf, path)` in place of each leaf."""
    if isinstance(tree, dict):
        return {key: map_leaves(item, change, (*path, key)) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        items = [map_leaves(item, change, (*path, position)) for position, item in enumerate(tree)]
        return getattr(tree, "_make", type(tree))(items)  # `_make` builds a named tuple
    return change(tree, path)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(tree, lambda leaf, _: found.append(leaf))
    return found


@dataclass(frozen=True)
class Ref:
    """Stands for the value `name` in the structure that a traced function returned."""

    name: str
