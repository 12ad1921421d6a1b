"""Every refusal: a cause, a fix, and the built-in exception that a caller would expect."""

import contextlib
import copy
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from types import FrameType, TracebackType
from typing import Any

PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep
_GO_BETWEENS = "IPython", "contextlib", "functools", "numpy", "traitlets"  # between the user's code and ours


class VyrelabError(Exception):
    """Base of every refusal. `cause` says what went wrong and `fix` what to do about it.

    >>> print(VyrelabError("The file is empty.", "Export it again."))
    The file is empty.
    Fix: Export it again.
    """

    def __init__(self, cause: str, fix: str) -> None:
        Exception.__init__(self, cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}\nFix: {self.fix}"

    @property
    def _render_traceback_(self) -> Callable[[], list[str]]:
        """What IPython shows, if this attribute exists: the user's own frames.

        A device's failure may be no mistake of theirs, and so keeps every frame. So does an error that wraps anything
        but a refused value or file, whose words it already has.
        """
        in_doubt = isinstance(self, DeviceError) or not isinstance(self.__cause__, ValueError | OSError | None)
        if in_doubt or not _shell() or not _users_entries(self):
            raise AttributeError("_render_traceback_")
        return partial(_users_traceback, self)


class InputError(VyrelabError, ValueError):
    """An argument or a file has the wrong content."""


class InputTypeError(VyrelabError, TypeError):
    """An argument or an expression has the wrong type."""


class UnknownNameError(VyrelabError, KeyError, ValueError):
    """A label, kind, node or device that does not exist."""


class OutOfRangeError(VyrelabError, IndexError, ValueError):
    """An index or an axis past the end."""


class NumberRangeError(InputError, OverflowError):
    """An integer that its type cannot hold."""


class UnsupportedError(VyrelabError, NotImplementedError, TypeError):
    """A call or a construct that vyrelab cannot run."""


class LimitError(VyrelabError, ValueError):
    """Work past a limit of the device or of vyrelab."""


class LoopBudgetError(LimitError):
    """The driver cut a kernel's loops short."""


class FileAccessError(VyrelabError, OSError):
    """A file cannot be read or written."""


class MissingFileError(FileAccessError, FileNotFoundError):
    """A file does not exist."""


class MissingPackageError(VyrelabError, ImportError):
    """An optional extra is not installed."""


class DeviceError(VyrelabError, RuntimeError):
    """The device could not do what was asked."""


class DeviceLostError(DeviceError):
    """The driver was reset, or failed, and all that the device held is gone."""


class DeviceMemoryError(DeviceError, MemoryError):
    """The device ran out of memory."""


class VyrelabWarning(UserWarning):
    """The work was done, but not quite as asked."""


def note_if_the_users(error: BaseException) -> None:
    """Have IPython show only the user's frames of any exception that their own code raised, or a misspelt method."""
    own = _users_entries(error)
    after = own[-1].tb_next if own else None
    is_misspelt = after is not None and after.tb_frame.f_code.co_name == "__getattr__" and after.tb_next is None
    if own and (after is None or is_misspelt) and _shell() and not hasattr(type(error), "_render_traceback_"):
        vars(error)["_render_traceback_"] = partial(_users_traceback, error)


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def _users_entries(error: BaseException) -> list[TracebackType]:
    own, entry = [], error.__traceback__
    while entry:
        own += [entry] if _is_users(entry.tb_frame) else []
        entry = entry.tb_next
    return own


def _users_traceback(error: BaseException) -> list[str]:
    render, entry = _shell().InteractiveTB.structured_traceback, None
    if os.environ.get("VYRELAB_TRACEBACK") == "full":
        return render(type(error), error, error.__traceback__)
    for each in reversed(_users_entries(error)):
        entry = TracebackType(entry, each.tb_frame, each.tb_lasti, each.tb_lineno)
    alone = copy.copy(error) if isinstance(error, VyrelabError) and error.__cause__ else error  # a copy has no cause
    switch = "For vyrelab's own frames, run %env VYRELAB_TRACEBACK=full and then %tb."
    return [*render(type(error), alone, entry, tb_offset=0), "", switch]


def _is_users(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in _GO_BETWEENS and not frame.f_code.co_filename.startswith(PACKAGE_DIRECTORY)


def warn(message: str) -> None:
    """Warn at the caller's own line, however deep in the package the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith((PACKAGE_DIRECTORY, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, VyrelabWarning, stacklevel=level)
