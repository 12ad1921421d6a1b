"""The functions of the WGSL files beside this one, by name."""

import itertools
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from vyrelab.ir.types import I64, U64, DType

_FILES = ("library", "special", "integers", "float64")  # each calls only those before it


class ShaderFunction(NamedTuple):
    """A function's text, all that it calls directly, and whether it holds a loop."""

    text: str
    calls: frozenset[str]
    loops: bool


@cache
def functions() -> dict[str, ShaderFunction]:
    text = "\n".join(files("vyrelab.codegen").joinpath(f"{name}.wgsl").read_text(encoding="utf-8") for name in _FILES)
    return {
        chunk[3 : chunk.index("(")]: ShaderFunction(
            chunk.strip(), frozenset(re.findall(r"(\w+)\(", chunk)), "for (" in chunk
        )
        for chunk in text.split("\n\n")
        if chunk.startswith("fn ")
    }


def function_for(pattern: str, *dtypes: DType) -> str | None:
    """The function of this name, with the types filled in, if there is one. Where the sign does not matter, i64 has
    those of u64.
    """
    choices = ((dtype, U64) if dtype == I64 else (dtype,) for dtype in dtypes)
    names = (pattern.format(*each) for each in itertools.product(*choices))
    return next((name for name in names if name in functions()), None)


def needed_by(called: Iterable[str]) -> list[ShaderFunction]:
    """The named functions and all that they call, in the library's order."""
    library, needed = functions(), set(called)
    for name in reversed(library):  # a function only calls those above it
        if name in needed:
            needed |= library[name].calls
    return [function for name, function in library.items() if name in needed]
