"""One generic walk and one generic rewrite, for every question about the IR."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar, get_args, get_type_hints

from vyrelab.ir.syntax import BUFFER_FIELDS, Body, Expr, Stmt

Element = Expr | Stmt
E = TypeVar("E", bound=Element)
_CLASSES: tuple[type, ...] = (*Expr.__subclasses__(), *Stmt.__subclasses__())
_KINDS = {cls: re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower().removesuffix("_value") for cls in _CLASSES}


def kind_of(cls: type) -> str:
    """The JSON `kind` of an IR class."""
    return _KINDS[cls]


def _holds_elements(annotation: Any) -> bool:
    return annotation in (Expr, Stmt) or any(map(_holds_elements, get_args(annotation)))


_CHILD_FIELDS: dict[type, tuple[str, ...]] = {
    cls: tuple(name for name, annotation in get_type_hints(cls).items() if _holds_elements(annotation))
    for cls in _CLASSES
}


def children(element: Element) -> list[Any]:
    """The expressions and statements directly inside, in the order of evaluation."""
    found: list[Any] = []
    for name in _CHILD_FIELDS[type(element)]:
        child = getattr(element, name)
        if isinstance(child, tuple):
            found += child
        elif child is not None:
            found.append(child)
    return found


def walk(root: Element | Iterable[Element]) -> Iterator[Element]:
    """`root` and everything inside it, in program order."""
    stack = [root] if isinstance(root, Element) else list(root)[::-1]
    while stack:
        element = stack.pop()
        yield element
        if _CHILD_FIELDS[type(element)]:
            stack += children(element)[::-1]


def holds(root: Element | Iterable[Element], kinds: type | tuple[type, ...]) -> bool:
    return any(isinstance(element, kinds) for element in walk(root))


def buffers_named(element: Element) -> dict[str, str]:
    """Field name to buffer name, for this element alone."""
    return {name: buffer for name, buffer in vars(element).items() if name in BUFFER_FIELDS}


def map_children(element: E, change: Callable[[Any], Any]) -> E:
    changes: dict[str, Any] = {}
    for name in _CHILD_FIELDS[type(element)]:
        if (child := getattr(element, name)) is not None:
            changes[name] = tuple(map(change, child)) if isinstance(child, tuple) else change(child)
    return replace(element, **changes) if changes else element


def rewrite(element: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to everything, from the leaves up."""
    return change(map_children(element, lambda child: rewrite(child, change)))


def rewrite_body(body: Body, change: Callable[[Any], Any]) -> Body:
    return tuple(rewrite(statement, change) for statement in body)
