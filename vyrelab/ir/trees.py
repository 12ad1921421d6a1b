"""Nested tuples, lists and dicts, as functions take and return them."""

import copy
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

CONTAINERS = tuple, list, dict


def map_leaves(tree: Any, change: Callable[[Any, tuple[Any, ...]], Any], path: tuple[Any, ...] = ()) -> Any:
    """The same structure, with `change(leaf, path)` in place of each leaf."""
    if not isinstance(tree, CONTAINERS):
        return change(tree, path)
    pairs = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return with_items(tree, [map_leaves(item, change, (*path, key)) for key, item in pairs])


def items_of(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, dict) else container)


def with_items(container: Any, items: list[Any]) -> Any:
    """A container of the same type with other items."""
    if (kind := type(container)) in (tuple, list):
        return kind(items)
    if isinstance(container, tuple):  # such as a named one
        return container if all(map(operator.is_, items, container)) else tuple.__new__(kind, items)
    new, remaining = copy.copy(container), iter(items)
    refill(new, container, lambda _: next(remaining))
    return new


def refill(target: Any, source: Any, change: Callable[[Any], Any]) -> None:
    """Make a list or a dict hold the items of another, changed."""
    items = list(map(change, items_of(source)))
    if isinstance(target, list):
        target[:] = items
        return
    pairs = list(zip(source, items, strict=True))
    target.clear()
    for key, item in pairs:
        target[key] = item


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, CONTAINERS):
        return [leaf for item in items_of(tree) for leaf in leaves(item)]
    return [tree]


@dataclass(frozen=True)
class Ref:
    """Stands for the value `name` in the structure that a traced function returned."""

    name: str
