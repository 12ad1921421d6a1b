"""The functions of library.wgsl, by name."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Function(NamedTuple):
    """A function's text, all that it calls directly, and whether it holds a loop."""

    text: str
    calls: frozenset[str]
    loops: bool


@cache
def functions() -> dict[str, Function]:
    text = files("vyrelab.codegen").joinpath("library.wgsl").read_text(encoding="utf-8")
    return {
        chunk[3 : chunk.index("(")]: Function(chunk.strip(), frozenset(re.findall(r"(\w+)\(", chunk)), "for (" in chunk)
        for chunk in text.split("\n\n")
        if chunk.startswith("fn ")
    }


def needed_by(called: Iterable[str]) -> list[Function]:
    """The named functions and all that they call, in the library's order."""
    library, needed = functions(), set(called)
    for name in reversed(library):  # a function only calls those above it
        if name in needed:
            needed |= library[name].calls
    return [function for name, function in library.items() if name in needed]
