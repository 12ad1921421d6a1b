"""Opening and saving files, with errors that name the path."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from vyrelab.errors import FileAccessError, InputTypeError, MissingFileError

PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"Expected a path, got {type(path).__name__}.", "Pass a str or a pathlib.Path.")
    return Path(path).expanduser()


def open_for_reading(path: PathLike) -> BinaryIO:
    try:
        return as_path(path).open("rb")
    except FileNotFoundError:
        raise MissingFileError(f"There is no file {str(path)!r}.", f"Check the path, from {Path.cwd()}.") from None
    except OSError as error:
        raise FileAccessError(f"Cannot read {str(path)!r}: {error.strerror}.", "Name a file you may read.") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole, so a failed save loses nothing."""
    target = as_path(path).resolve()
    draft = target.parent / f".{secrets.token_hex(8)}.part"
    try:
        file = draft.open("xb")
        try:
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        fix = "Name a file in a folder that exists, has room and that you may write to."
        raise FileAccessError(f"Cannot write {str(path)!r}: {error.strerror or error}.", fix) from error
