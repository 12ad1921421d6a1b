"""What a function reads besides its arguments, so that a cached trace is never stale."""

import argparse
import functools
import os
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from vyrelab.errors import PACKAGE_DIRECTORY
from vyrelab.frontend.numpy.recorder import fingerprint
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.runtime.arrays import DeviceArray, memory_identity

_INSTALLED = (PACKAGE_DIRECTORY, *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")))
_PLAIN = (type(None), bool, int, str, bytes, range, type(...), np.dtype, np.ufunc)
_INEXACT = (float, complex, np.generic, slice)
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
_DATA = (bool, int, float, str, np.generic, np.ndarray, tuple, list, dict, *_NAMESPACES)


class Same:
    """A key that is equal only for the same object, which it keeps alive so that its id is not reused."""

    def __init__(self, target: Any) -> None:
        self.target = target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.target is self.target

    def __hash__(self) -> int:
        return id(self.target)


def state_of(value: Any, names: frozenset[str] = frozenset(), seen: dict[Any, Any] | None = None) -> Hashable:
    """A key that changes when anything does that a trace could have read from `value`.

    It follows containers, attributes, and the globals, closures and defaults of functions. Of a module
    it follows only the attributes among `names`, those that the code which leads to it mentions.
    """
    kind: Any = type(value)  # this is on the path of every cached call, so the common kinds come first
    if kind is types.ModuleType and _is_installed(value):
        return value
    if isinstance(value, _PLAIN):
        return kind, value
    if isinstance(value, _INEXACT):
        return kind, repr(value)  # 0.0 and -0.0 are equal, and NaN is not equal to itself
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.dtype, value.shape, fingerprint(value)
    if kind is tuple:  # it cannot hold itself
        return kind, *[state_of(item, names, seen) for item in value]
    seen = {} if seen is None else seen
    if (id(value), names) in seen:
        return Same(value)
    seen[id(value), names] = value  # held, so that its id is not used again
    if kind is types.FunctionType:
        code, parts = value.__code__, [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        parts += _cell_contents(value) if value.__closure__ else ()
        if names and code.co_filename.startswith(_INSTALLED):  # a library's, and not the traced function itself
            return code, *[state_of(part, names, seen) for part in parts]
        names, scope = _names_in(code), value.__globals__
        parts += [scope[name] for name in _sorted(names) if name in scope]
        return code, *[state_of(part, names, seen) for part in parts]
    if isinstance(value, tuple | list | set | frozenset | deque):
        return kind, *[state_of(item, names, seen) for item in value]
    if isinstance(value, dict | types.MappingProxyType):
        return kind, *[(key, state_of(item, names, seen)) for key, item in value.items()]
    if isinstance(value, types.MethodType):
        return state_of(
            (value.__func__, value.__self__), names | _names_in(getattr(value.__func__, "__code__", None)), seen
        )
    if isinstance(value, functools.partial):
        return state_of((value.func, value.args, value.keywords), names, seen)
    if isinstance(value, property | staticmethod | classmethod):
        return state_of(getattr(value, "fget", None) or getattr(value, "__func__", None), names, seen)
    if isinstance(value, types.ModuleType):
        if _is_installed(value):
            return value
        return value, state_of({name: vars(value)[name] for name in _sorted(names) if name in vars(value)}, names, seen)
    if isinstance(value, type):
        own = [owner for owner in value.__mro__ if not _is_installed(sys.modules.get(owner.__module__))]
        found = [item for owner in own for name, item in vars(owner).items() if name[:2] != "__" or name == "__call__"]
        return value, *[state_of(item, names, seen) for item in found]
    if kind is DeviceArray:  # its memory is replaced rather than changed
        return Same(memory_identity(value))
    if (wrapped := getattr(value, "__dict__", {}).get("__wrapped__")) is not None:  # a @kernel, or another jit
        return Same(value), state_of(wrapped, frozenset(), seen)
    if isinstance(value, TracedArray):  # one that an earlier trace left behind
        return Same(value)
    if hasattr(type(value), "to_numpy"):  # pandas
        return state_of(np.asarray(value), names, seen), Same(value)
    return _state_of_object(value, names, seen)


def names_used_by(fn: Any) -> frozenset[str]:
    return _names_in(getattr(fn, "__code__", None))


def attribute_tables(*roots: Any) -> list[dict[Any, Any]]:
    """The dicts, and the attributes of the objects, that `state_of` reaches."""
    seen: dict[Any, Any] = {}
    state_of(roots, seen=seen)
    tables = (each if type(each) is dict else getattr(each, "__dict__", None) for each in seen.values())
    return [table for table in tables if type(table) is dict]


def _state_of_object(value: Any, names: frozenset[str], seen: dict[Any, Any]) -> Hashable:
    """The key of an object: the whole of a user's own, and of a library's only the numbers that the code names."""
    if _is_installed(sys.modules.get(type(value).__module__)) and not isinstance(value, _NAMESPACES):
        found = (getattr(value, name, None) for name in _sorted(names))
        return Same(value), state_of([item for item in found if isinstance(item, _DATA)], names, seen)
    slots = [name for owner in type(value).__mro__ for name in getattr(owner, "__slots__", ()) if hasattr(value, name)]
    attributes = {**{name: getattr(value, name) for name in slots}, **getattr(value, "__dict__", {})}
    return state_of(type(value), names, seen), state_of(attributes, names, seen) if attributes else Same(value)


@functools.lru_cache(maxsize=256)
def _is_installed(module: types.ModuleType | None) -> bool:
    built_in = getattr(module, "__name__", None) in sys.builtin_module_names
    return built_in or (getattr(module, "__file__", None) or "").startswith(_INSTALLED)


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
