"""Positions inside a program or its JSON form, such as ("body", 2, "then", 0)."""

from collections.abc import Iterator
from typing import Any

from vyrelab.ir.syntax import Body, Expr, Stmt

Location = tuple[str | int, ...]
_SHOWN_STEPS = 16


def path_text(path: Location) -> str:
    """A path as an error shows it.

    >>> path_text(("body", 2, "then", 0))
    'body[2].then[0]'
    """
    steps = [f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step!r}]" for step in path]
    if len(steps) > 2 * _SHOWN_STEPS:
        steps[_SHOWN_STEPS:-_SHOWN_STEPS] = [" ... "]
    return "".join(steps).removeprefix(".")


def blocks_of(statement: Stmt) -> Iterator[tuple[str, Body]]:
    """The blocks directly inside, by field name."""
    return ((name, block) for name, block in vars(statement).items() if name in ("body", "then", "otherwise"))


def expressions_of(statement: Stmt) -> list[Expr]:
    """What a statement itself evaluates, leaving out its blocks."""
    return [part for part in vars(statement).values() if isinstance(part, Expr)]


def statements(body: Body, path: Location = ("body",)) -> Iterator[tuple[Location, Stmt]]:
    """Every statement at any depth, in program order."""
    for position, statement in enumerate(body):
        yield (*path, position), statement
        for name, block in blocks_of(statement):
            yield from statements(block, (*path, position, name))


def element_at(root: Any, path: Location) -> Any:
    for step in path:
        root = getattr(root, step) if isinstance(step, str) else root[step]
    return root
