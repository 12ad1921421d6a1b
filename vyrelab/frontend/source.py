"""Which line of the user's code is being traced or compiled."""

import linecache
import os
import re
import sys
from functools import lru_cache
from types import CodeType, FrameType

import numpy as np

from vyrelab.errors import PACKAGE_DIRECTORY
from vyrelab.ir.syntax import Source

_LIBRARIES = (PACKAGE_DIRECTORY, os.path.dirname(np.__file__) + os.sep)
_WORKLOADS = PACKAGE_DIRECTORY + "workloads.py"  # shipped examples of users' code
_CELL = re.compile(r"<ipython-input-|.*[\\/](ipykernel|xpython)_\d+[\\/]")


def source_at(filename: str, line: int) -> Source:
    """A notebook cell is called "cell", as its real name holds a process id and would differ between runs."""
    file = "cell" if _CELL.match(filename) else os.path.basename(filename)
    return Source(file, line, linecache.getline(filename, line).strip())


def caller_source() -> Source | None:
    """The nearest calling line outside vyrelab and NumPy."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        filename = frame.f_code.co_filename
        if not filename.startswith(_LIBRARIES) or filename == _WORKLOADS:
            return _source_in(frame.f_code, filename, frame.f_lineno)
        frame = frame.f_back
    return None


@lru_cache(maxsize=1 << 12)
def _source_in(code: CodeType, filename: str, line: int) -> Source:
    """`code` is in the key so that a module that was edited and reloaded gets its new text."""
    linecache.checkcache(filename)
    return source_at(filename, line)
