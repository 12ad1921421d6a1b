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

_CELL = re.compile(r"<ipython-input-(?P<count>\d*)|.*[\\/](ipykernel|xpython)_\d+[\\/]")
_STATED: ContextVar[Source | None] = ContextVar("source", default=None)


def source_at(filename: str, line: int) -> Source:
    return Source(_name_of(filename), line, linecache.getline(filename, line).strip())


def _name_of(filename: str) -> str:
    """A notebook's cell goes by its prompt, such as In[3], as in a traceback. Its file's name is a hash."""
    if not (cell := _CELL.match(filename)):
        return os.path.basename(filename)
    if cell["count"]:
        return f"In[{cell['count']}]"
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    named = getattr(getattr(shell, "compile", None), "format_code_name", lambda _: None)(filename)
    return named[1] if named else "cell"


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
            filename = frame.f_code.co_filename
            return _source_in(frame.f_code, filename, _name_of(filename), frame.f_lineno)
        frame = frame.f_back
    return None


@lru_cache(maxsize=1 << 12)
def _source_in(code: CodeType, filename: str, name: str, line: int) -> Source:
    """`code` and `name` are in the key, so that a module that was reloaded, or a cell run again, is seen afresh."""
    linecache.checkcache(filename)
    return source_at(filename, line)
