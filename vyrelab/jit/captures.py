"""Whether all that a function can reach is plain, and if so, a key that changes when any of it does.

Plain are numbers, text, arrays, built-in containers and functions of those, and the pure parts of a few libraries.
Nothing else is looked into: a function that reaches it is run again on every call.
"""

import builtins
import dis
import functools
import types
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, get_args, get_origin

import numpy as np

from vyrelab.frontend.kernel.decorator import KernelFunction
from vyrelab.frontend.numpy.recorder import fingerprint
from vyrelab.frontend.numpy.trace import Sealed
from vyrelab.runtime.arrays import DeviceArray, DeviceView, memory_identity

MOST_DEPTH = 40
_EXACT = frozenset({type(None), bool, int, str, bytes, range, type(...)})
_INEXACT = frozenset({float, complex})
_COLLECTIONS = frozenset({tuple, list, set, frozenset})
_LIBRARY_CALLS = (types.FunctionType, types.BuiltinFunctionType, type, type(np.sum))
_PURE_MODULES = {
    *("math", "cmath", "operator", "_operator", "functools", "_functools", "itertools", "numpy", "numpy.linalg"),
    *("numpy.fft", "numpy.lib.stride_tricks", "scipy", "scipy.special", "scipy.linalg", "scipy.fft"),
    *(
        "scipy.signal",
        "scipy.ndimage",
        "scipy.constants",
        "vyrelab",
        "vyrelab.lang",
        "vyrelab.jit.loops",
        "vyrelab.workloads",
    ),
    *("vyrelab.frontend.kernel.vocabulary", "typing", "numpy.typing", "collections.abc"),
}
_PURE_BUILTINS = {
    *("abs", "all", "any", "bool", "complex", "dict", "divmod", "enumerate", "filter", "float", "frozenset"),
    *("int", "isinstance", "len", "list", "map", "max", "min", "pow", "range", "reversed", "round", "set"),
    *("slice", "sorted", "str", "sum", "tuple", "zip", "Ellipsis", "Exception", "AssertionError", "IndexError"),
    *("KeyError", "NotImplementedError", "RuntimeError", "TypeError", "ValueError"),
}
# The ways from those modules, or from an array, to chance, the clock, files and Python's own insides.
_IMPURE_NAMES = {
    *("random", "stats", "optimize", "sparse", "cluster", "datasets", "io", "datetime64", "load", "loadtxt"),
    *("genfromtxt", "fromfile", "fromregex", "memmap", "save", "savez", "savez_compressed", "savetxt", "tofile"),
    *(
        "dump",
        "read_graph",
        "ctypes",
        "attrgetter",
        "methodcaller",
        "__globals__",
        "matlib",
        "rand",
        "randn",
        "clarkson_woodruff_transform",
        "array2string",
        "get_printoptions",
    ),
}


class NotPlain(Exception):
    """Says what was reached that could change, or act, unseen."""


class Same:
    """A key that is equal only for the same object, which it keeps alive so that its id is not reused."""

    def __init__(self, target: Any) -> None:
        self.target = target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.target is self.target

    def __hash__(self) -> int:
        return id(self.target)


class Wrapper:
    """A callable that only does what its function, `_fn`, does."""

    _fn: Any


def state_of(value: Any, seen: dict[int, Any], depth: int = 0) -> Hashable:
    """A key for all that can be read from `value`. It raises NotPlain if that cannot be known.

    `seen` numbers what has been visited, and holds it so that no id is used twice.
    """
    kind: Any = type(value)  # this is on the path of every cached call, so the common kinds come first
    if kind in _EXACT:
        return kind, value
    if isinstance(value, types.ModuleType) and value.__name__ in _PURE_MODULES:
        return value
    if kind in _INEXACT or (isinstance(value, np.generic) and kind is not np.void):
        return kind, repr(value)  # 0.0 and -0.0 are equal, and NaN is not equal to itself
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.dtype, value.shape, fingerprint(value)
    if kind is DeviceArray:  # its memory is replaced rather than changed
        return Same(memory_identity(value))
    if kind is DeviceView:
        return Same(memory_identity(value.window.memory)), value.shape, value.window[1:]
    if _is_pure_library_object(value):
        return value
    if id(value) in seen:
        return "as before", seen[id(value)][0]
    if depth > MOST_DEPTH:
        raise NotPlain(f"data nested over {MOST_DEPTH} deep")
    seen[id(value)] = len(seen), value
    label, parts = _parts(value)
    return label, *[state_of(part, seen, depth + 1) for part in parts]


def numbers_in(*roots: Any) -> list[Any]:
    """The numbers, other than defaults, that can be read from these plain values."""
    pending, seen, found = list(roots), dict[int, Any](), []
    while pending:
        if type(value := pending.pop()) in (int, float) or isinstance(value, np.number):
            found.append(value)
        elif id(value) not in seen and not _is_pure_library_object(value):
            seen[id(value)] = value
            with suppress(NotPlain):
                defaults = getattr(value, "__defaults__", None), getattr(value, "__kwdefaults__", None)
                pending += (part for part in _parts(value)[1] if all(part is not each for each in defaults))
    return found


def named_arrays(fn: Any, others: list[Any]) -> list[Any]:
    """The NumPy arrays that a function's own code names: as globals, in its closure, or as attributes of objects."""
    roots = [*others, getattr(fn, "__self__", None)]
    if type(fn := getattr(fn, "__func__", fn)) is not types.FunctionType:
        return []
    names = fn.__code__.co_names
    roots += [*map(fn.__globals__.get, names), *map(cell_content, fn.__closure__ or ())]
    tables = [table for each in roots if type(table := getattr(each, "__dict__", None)) is dict]
    return [
        each for each in (*roots, *(table.get(name) for table in tables for name in names)) if type(each) is np.ndarray
    ]


def is_plain_container(kind: type) -> bool:
    """Whether it is a built-in one, or a named tuple with no code of its own."""
    if kind in _COLLECTIONS or kind is dict:
        return True
    own = (
        isinstance(item, property) or getattr(item, "__module__", 0) == kind.__module__ for item in vars(kind).values()
    )
    return kind.__bases__ == (tuple,) and hasattr(kind, "_fields") and not any(own)


def _parts(value: Any) -> tuple[Hashable, Any]:
    """What tells a compound value from others with the same parts, and those parts."""
    kind: Any = type(value)
    if kind is types.FunctionType:
        code, scope = value.__code__, value.__globals__
        parts = [scope[name] if name in scope else _builtin(name) for name in _globals_used(code)]
        parts += map(cell_content, value.__closure__ or ())
        return code, parts + [each for each in (value.__defaults__, value.__kwdefaults__, vars(value)) if each]
    if kind is dict:
        return kind, [part for item in value.items() for part in item]
    if is_plain_container(kind):
        return kind, value
    if origin := get_origin(value):  # the annotations of an inner function are evaluated on every call
        return kind, (origin, get_args(value))
    if kind.__module__ == "typing" or value is types.NoneType or value is types.UnionType:
        return Same(value), ()
    if kind is slice:
        return kind, (value.start, value.stop, value.step)
    if kind is functools.partial:
        return kind, (value.func, value.args, value.keywords)
    if isinstance(value, Wrapper):
        return kind, [value._fn]
    if isinstance(value, Sealed):
        if value.impurity:
            raise NotPlain(value.impurity)
        return Same(value), ()
    if kind is KernelFunction:
        return Same(value), [value.__wrapped__]
    if isinstance(value, types.ModuleType | type):
        raise NotPlain(f"the {'class' if isinstance(value, type) else 'module'} {value.__name__}")
    owner = value.__self__ if kind is types.MethodType else value
    raise NotPlain(
        f"the function {name}"
        if (name := callable(owner) and getattr(owner, "__name__", None))
        else f"an object of type {type(owner).__name__}"
    )


def _is_pure_library_object(value: Any) -> bool:
    if isinstance(value, np.ufunc):
        return "vectorized" not in value.__name__  # np.frompyfunc hides any function
    if type(value) is types.BuiltinFunctionType and isinstance(value.__self__, np.ufunc):
        return _is_pure_library_object(value.__self__)
    if not isinstance(value, _LIBRARY_CALLS):
        return isinstance(value, np.dtype) or (
            type(value) is type(np.ndarray.sum) and value.__name__ not in _IMPURE_NAMES
        )
    if value.__module__ == "builtins":
        return value.__name__ in _PURE_BUILTINS
    return value.__module__ in _PURE_MODULES and value.__name__ not in _IMPURE_NAMES


def _builtin(name: str) -> str:
    if name not in _PURE_BUILTINS and hasattr(builtins, name):
        raise NotPlain(f"the built-in {name}")
    return name


def cell_content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


@functools.lru_cache(maxsize=4096)
def _globals_used(code: types.CodeType) -> tuple[str, ...]:
    """The globals that the code, or a function inside it, reads or writes."""
    names: dict[str, None] = {}
    for instruction in dis.get_instructions(code):
        name, action = instruction.argval, instruction.opname
        if isinstance(name, types.CodeType):
            names |= dict.fromkeys(_globals_used(name))
        elif "GLOBAL" in action or action == "LOAD_NAME":
            names[name] = None
        elif action == "IMPORT_NAME" and name not in _PURE_MODULES:
            raise NotPlain(f"the module {name}")
        elif action in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM") and name in _IMPURE_NAMES:
            raise NotPlain(f"the attribute {name}")
    return tuple(names)
