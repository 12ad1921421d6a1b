"""The files that programs and graphs are saved in, and the heading that gives their format and version."""

import json
import os
from typing import Any

from vyrelab.errors import InputError, LimitError, UnsupportedError
from vyrelab.files import PathLike, open_for_reading, replacing
from vyrelab.ir.check_types import too_deep
from vyrelab.ir.json_codec import expect, malformed, shown
from vyrelab.ir.paths import Location

VERSION = 2  # it only adds to version 1: types, scatters, checks and loops
MAX_FILE_BYTES = 512 << 20

_CLASSES = {"vyrelab.program": "vl.Program", "vyrelab.graph": "vl.ProgramGraph"}


def heading(format_name: str) -> dict[str, Any]:
    return {"format": format_name, "version": VERSION}


def save(data: dict[str, Any], path: PathLike) -> None:
    text = json.dumps(data, allow_nan=False, separators=(",", ":")) + "\n"
    _check_file_size(len(text), path)
    with replacing(path) as file:
        file.write(text.encode())


def load(path: PathLike) -> Any:
    with open_for_reading(path) as file:
        _check_file_size(os.fstat(file.fileno()).st_size, path)
        content = file.read(MAX_FILE_BYTES)
    try:
        return json.loads(content, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise too_deep(f"The file {str(path)!r}") from None
    except ValueError as error:
        cause = f"The file {str(path)!r} is not valid JSON: {error}."
        raise InputError(cause, "Name a file that save() wrote.") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, item in pairs:
        if key in data:
            raise ValueError(f"an object has the key {shown(key)} twice")
        data[key] = item
    return data


def _check_file_size(size: int, path: PathLike) -> None:
    if size > MAX_FILE_BYTES:
        cause = f"The JSON of {str(path)!r} is {size >> 20:,} MiB, and the limit is {MAX_FILE_BYTES >> 20} MiB."
        raise LimitError(cause, "Pass large arrays as arguments, so that the graph does not capture them.")


def content(data: Any, wanted: str, path: Location) -> dict[str, Any]:
    """`data` without its format and version, once those are known to be ours."""
    data = dict(expect(data, dict, path))
    found, version = data.pop("format", None), data.pop("version", None)
    if not isinstance(found, str) or found != wanted:
        other = _CLASSES.get(found) if isinstance(found, str) and not path else None
        fix = f"Read it with {other}." if other else "Use what to_dict() or save() wrote."
        raise malformed((*path, "format"), f"expected {wanted!r}, got {shown(found)}", fix)
    if expect(version, int, (*path, "version")) > VERSION:
        cause = f"This is version {version} of {wanted}, and this vyrelab reads up to version {VERSION}."
        raise UnsupportedError(cause, "Upgrade vyrelab.")
    if version < 1:
        raise malformed((*path, "version"), f"there is no version {version}")
    return data
