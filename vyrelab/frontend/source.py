"""Which line of the user's code is being traced or compiled."""

import linecache
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from types import CodeType, FrameType
from typing import Literal

from vyrelab.ir.syntax import Source

_CELL = re.compile(r"<ipython-input-|.*[\\/](ipykernel|xpython)_\d+[\\/]")
_STATED: ContextVar[Source | None] = ContextVar("source", default=None)


def source_at(filename: str, line: int) -> Source:
    """A notebook cell is called "cell", as its real name holds a process id and would differ between runs."""
    file = "cell" if _CELL.match(filename) else os.path.basename(filename)
    return Source(file, line, linecache.getline(filename, line).strip())


@lru_cache(maxsize=1 << 12)
def role_of(module: str, own_package: str | None) -> Literal["numpy", "python", "library", "user"]:
    """Whose code a module is. An installed package is a library, unless it is the user's own or that is not known."""
    package = module.partition(".")[0]
    if package in ("numpy", "scipy"):
        return "numpy"
    if package in sys.stdlib_module_names or (package == "vyrelab" and module != "vyrelab.workloads"):
        return "python"
    is_installed = "-packages" in (getattr(sys.modules.get(module), "__file__", None) or "")
    return "library" if is_installed and own_package not in (package, None) else "user"


@contextmanager
def attributed_to(source: Source) -> Iterator[None]:
    """Count what is traced meanwhile as written at `source`, for a program that is not Python."""
    token = _STATED.set(source)
    try:
        yield
    finally:
        _STATED.reset(token)


def caller_source(own_package: str | None = None) -> Source | None:
    """The nearest calling line of the user's."""
    if stated := _STATED.get():
        return stated
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if role_of(frame.f_globals.get("__name__") or "", own_package) == "user":
            return _source_in(frame.f_code, frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


@lru_cache(maxsize=1 << 12)
def _source_in(code: CodeType, filename: str, line: int) -> Source:
    """`code` is in the key so that a module that was edited and reloaded gets its new text."""
    linecache.checkcache(filename)
    return source_at(filename, line)
