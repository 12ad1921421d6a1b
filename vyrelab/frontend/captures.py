"""What a function reads besides its arguments, so that a cached trace is never stale."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import types
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from vyrelab.errors import PACKAGE_DIRECTORY
from vyrelab.frontend.recorder import fingerprint

_INSTALLED = (PACKAGE_DIRECTORY, *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")))
_PLAIN = (type(None), bool, int, str, bytes, range, type(...), np.dtype, np.ufunc)
_DATA = (bool, int, float, str, np.generic, np.ndarray, tuple, list, dict)


class Same:
    """Equal only to the same object, which it keeps alive so that its id is not used again."""

    def __init__(self, target: Any) -> None:
        self.target = target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.target is self.target

    def __hash__(self) -> int:
        return id(self.target)


def state_of(value: Any, names: frozenset[str] = frozenset(), seen: set[Any] | None = None) -> Hashable:
    """A key that changes when anything does that a trace could have read from `value`.

    It follows containers, attributes, and the globals, closures and defaults of functions. Of a module or a class
    it follows only the attributes among `names`, those that the code which leads to it mentions.
    """
    if isinstance(value, _PLAIN):
        return type(value), value
    if isinstance(value, float | complex | np.generic | slice):
        return type(value), repr(value)  # 0.0 and -0.0 are equal, and NaN is not equal to itself
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.dtype, value.shape, fingerprint(value)
    seen = set() if seen is None else seen
    if (Same(value), names) in seen:
        return Same(value)
    seen.add((Same(value), names))
    if isinstance(value, tuple | list | set | frozenset):
        return type(value), tuple(state_of(item, names, seen) for item in value)
    if isinstance(value, dict | types.MappingProxyType):
        return type(value), tuple((key, state_of(item, names, seen)) for key, item in value.items())
    if isinstance(value, types.FunctionType):
        code = value.__code__
        library = code.co_filename.startswith(_INSTALLED) and bool(names)  # not the function that is itself traced
        names = _names_in(code) | (names if library else frozenset())
        parts = [value.__defaults__, value.__kwdefaults__, *_cell_contents(value)]
        parts += [] if library else [value.__globals__[name] for name in _sorted(names) if name in value.__globals__]
        return code, tuple(state_of(part, names, seen) for part in parts)
    if isinstance(value, types.MethodType):
        return state_of(
            (value.__func__, value.__self__), names | _names_in(getattr(value.__func__, "__code__", None)), seen
        )
    if isinstance(value, functools.partial):
        return state_of((value.func, value.args, value.keywords), names, seen)
    if isinstance(value, property | staticmethod | classmethod):
        return state_of(getattr(value, "fget", None) or getattr(value, "__func__", None), names, seen)
    if isinstance(value, types.ModuleType):
        if getattr(value, "__file__", _INSTALLED[0]).startswith(_INSTALLED):
            return value
        return value, state_of({name: vars(value)[name] for name in _sorted(names) if name in vars(value)}, names, seen)
    if isinstance(value, type):
        wanted = _sorted(names | {"__call__"})
        found = [vars(owner)[name] for owner in value.__mro__[:-1] for name in wanted if name in vars(owner)]
        return value, tuple(state_of(item, names, seen) for item in found)
    if (wrapped := getattr(value, "__dict__", {}).get("__wrapped__")) is not None:  # a @kernel, or another jit
        return Same(value), state_of(wrapped, frozenset(), seen)
    if hasattr(type(value), "to_numpy"):  # pandas
        return state_of(np.asarray(value), names, seen), Same(value)
    return _state_of_object(value, names, seen)


def _state_of_object(value: Any, names: frozenset[str], seen: set[Any]) -> Hashable:
    """Users' own objects are followed whole. Of a library's, such as a slider, only the numbers that the code names."""
    file = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    if file.startswith(_INSTALLED):
        found = (getattr(value, name, None) for name in _sorted(names))
        return Same(value), state_of([item for item in found if isinstance(item, _DATA)], names, seen)
    slots = [name for owner in type(value).__mro__ for name in getattr(owner, "__slots__", ()) if hasattr(value, name)]
    attributes = {**{name: getattr(value, name) for name in slots}, **getattr(value, "__dict__", {})}
    return (state_of(type(value), names, seen), state_of(attributes, names, seen)) if attributes else Same(value)


def _cell_contents(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # not assigned yet
            yield None


@functools.lru_cache(maxsize=4096)
def _names_in(code: types.CodeType | None) -> frozenset[str]:
    if code is None:
        return frozenset()
    return frozenset(code.co_names).union(
        *(_names_in(inner) for inner in code.co_consts if isinstance(inner, types.CodeType))
    )


_sorted = functools.lru_cache(maxsize=4096)(sorted)
