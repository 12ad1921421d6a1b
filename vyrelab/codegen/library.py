"""The functions of library.wgsl, by name."""

import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files


@cache
def functions() -> dict[str, str]:
    text = files("vyrelab.codegen").joinpath("library.wgsl").read_text(encoding="utf-8")
    return {chunk[3 : chunk.index("(")]: chunk.strip() for chunk in text.split("\n\n") if chunk.startswith("fn ")}


def definitions(called: Iterable[str]) -> list[str]:
    """The named functions and all that they call, in the library's order."""
    library, needed = functions(), set(called)
    for name in reversed(library):  # a function only calls those above it
        if name in needed:
            needed.update(re.findall(r"(\w+)\(", library[name]))
    return [text for name, text in library.items() if name in needed]
