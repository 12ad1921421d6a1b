"""Every refusal: a cause, a fix, and the built-in exception that a caller would expect."""

import contextlib
import os
import sys
import warnings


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


PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep


def warn(message: str) -> None:
    """Warn at the caller's own line, however deep in the package the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith((PACKAGE_DIRECTORY, contextlib.__file__)):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, VyrelabWarning, stacklevel=level)
