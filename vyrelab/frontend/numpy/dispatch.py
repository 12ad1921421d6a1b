"""What becomes of a NumPy call on traced arrays: nodes if it can be traced, and otherwise work for the host."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from vyrelab.arraylike import ArrayLike
from vyrelab.errors import InputError, InputTypeError, LimitError, OutOfRangeError, UnsupportedError, VyrelabError
from vyrelab.frontend.numpy.recorder import Recorder, refusal
from vyrelab.ir.trees import with_items

F = TypeVar("F", bound=Callable[..., Any])
NumpyCall = Callable[..., Any]

# A NumPy call, or the name of a ufunc's method or of a SciPy function, -> how to trace it. See `implements`.
CALLS: dict[Any, partial[Any]] = {}
METHODS = {  # those that do what the NumPy function of the same name does
    *("sum", "prod", "min", "max", "mean", "var", "std", "any", "all", "argmin", "argmax", "cumsum", "cumprod"),
    *("ravel", "squeeze", "swapaxes", "diagonal", "trace", "repeat", "take", "dot", "round", "copy", "astype", "clip"),
    "searchsorted",
}
_NOT_GIVEN = inspect.signature(np.sum).parameters["keepdims"].default
_CONTAINERS = (tuple, list)


class StandIn(ArrayLike):
    """An array of a trace."""

    recorder: Recorder
    __hash__ = None  # type: ignore[assignment]

    @property
    def is_ordinary(self) -> bool:
        """Whether it is on the device, with a known shape, as the functions in CALLS expect."""
        raise NotImplementedError

    def _apply(self, call: NumpyCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return dispatch(call, args, kwargs)


def implements(call: Any, *leading: Any) -> Callable[[F], F]:
    """Register how `call` is traced. The function gets `leading` ahead of the call's own arguments.

    A plain array that comes first is traced for it. Whatever it raises, the host gets the call, if there may be breaks.
    """

    def register(function: F) -> F:
        CALLS[call] = partial(function, *leading)
        return function

    return register


def unsupported(call: str, fix: str | None = None) -> VyrelabError:
    general = (
        "Write it with the calls in docs/numpy.md or as a @vl.kernel, or move it out of a function that runs often."
    )
    return refusal(UnsupportedError, f"{call} cannot be traced.", fix or general)


def name_of(call: Any) -> str:
    """A call as a user would write it."""
    owner, name = getattr(call, "__self__", None), getattr(call, "__name__", type(call).__name__)
    if call in (operator.getitem, operator.setitem):
        return "indexing" if call is operator.getitem else "assignment"
    if isinstance(call, np.vectorize):
        return "np.vectorize"
    if isinstance(owner, np.ufunc):
        return f"{name_of(owner)}.{name}"
    if getattr(np, name, None) is call:
        return f"np.{name}"
    if "." in (qualified := getattr(call, "__qualname__", name)):
        return qualified
    public = [part for part in (getattr(call, "__module__", None) or "").split(".") if part and part[0] != "_"]
    return ".".join([*public[:2], name]).replace("numpy", "np", 1)


def stand_ins(tree: Sequence[Any]) -> list[Any]:
    """Those among some arguments, also inside tuples and lists."""
    found = []
    for item in tree:
        if isinstance(item, StandIn):
            found.append(item)
        elif isinstance(item, _CONTAINERS):
            found += stand_ins(item)
    return found


def substituted(item: Any, change: Callable[[Any], Any]) -> Any:
    """An argument with `change` applied to its stand-ins. What holds none stays the same object."""
    if isinstance(item, _CONTAINERS) and stand_ins(item):
        return with_items(item, [substituted(each, change) for each in item])
    return change(item) if isinstance(item, StandIn) else item


def dispatch(call: NumpyCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The result of a call that has a stand-in among its arguments."""
    found = stand_ins((*args, *kwargs.values()) if kwargs else args)
    for each in found:
        if not each.is_ordinary:
            return each.dispatched(call, args, kwargs)
    return traced_or_on_host(call, args, kwargs, found[0].recorder)


def traced_or_on_host(call: NumpyCall, args: Sequence[Any], kwargs: Mapping[str, Any], recorder: Recorder) -> Any:
    try:
        return _traced(call, args, kwargs, recorder)
    except LimitError:
        raise
    except VyrelabError as error:
        why = error
    except (ValueError, IndexError, TypeError, OverflowError) as error:  # NumPy's own checks of shapes, axes and types
        kinds = {IndexError: OutOfRangeError, TypeError: InputTypeError}
        kind = next((ours for builtin, ours in kinds.items() if isinstance(error, builtin)), InputError)
        why = refusal(kind, f"{name_of(call)}: {error}", "Check the shapes, axes and types of its arguments.")
        why.__cause__ = error
    try:
        return CALLS["host"](call, args, kwargs, why)
    finally:
        del why  # whose frames would keep arrays alive, and so have them computed


def _traced(call: Any, args: Sequence[Any], kwargs: Mapping[str, Any], recorder: Recorder) -> Any:
    implementation, takes_out, accepts, lifts = _implementation(call)
    if implementation is None:
        raise unsupported(name_of(call))
    options = {key: value for key, value in kwargs.items() if value is not _NOT_GIVEN}
    out = None if takes_out else options.pop("out", None)
    if not accepts(len(args), tuple(options)):
        raise unsupported(f"{name_of(call)} with {', '.join(f'{key}=' for key in options) or 'these arguments'}")
    if lifts and args and isinstance(args[0], np.ndarray | ArrayLike | list | tuple):
        args = CALLS["lift"](args[0], recorder), *args[1:]
    result = implementation(*args, **options)
    return result if out is None else CALLS["out"](out, result)


@cache
def _signature_of(key: Any, ufunc: np.ufunc | None) -> tuple[Any, bool, Callable[[int, tuple[str, ...]], bool], bool]:
    implementation = partial(CALLS[key], ufunc) if ufunc else CALLS[key]
    signature = inspect.signature(implementation)

    @cache
    def accepts(count: int, keywords: tuple[str, ...]) -> bool:
        try:
            return bool(signature.bind(*range(count), **dict.fromkeys(keywords)))
        except TypeError:
            return False

    first = next(iter(signature.parameters.values()))
    return implementation, "out" in signature.parameters, accepts, "TracedArray" in str(first.annotation)


def function_for(call: Any) -> Any:
    """The NumPy function that does what a method of arrays does, or else the call itself."""
    is_method = getattr(call, "__objclass__", None) is np.ndarray and call.__name__ in METHODS
    return getattr(np, call.__name__) if is_method else call


def _implementation(call: Any) -> tuple[Any, bool, Any, bool]:
    """How a call is traced, whether that takes out=, a test of its arguments, and whether the first is an array."""
    call = function_for(call)
    if getattr(call, "__hash__", None) and call in CALLS:
        return _signature_of(call, None)
    if isinstance(call, np.ufunc):
        return _signature_of("__call__", call)
    if str(getattr(call, "__module__", "")).startswith("scipy.") and name_of(call) in CALLS:
        return _signature_of(name_of(call), None)
    if isinstance(ufunc := getattr(call, "__self__", None), np.ufunc) and call.__name__ in CALLS:
        return _signature_of(call.__name__, ufunc)
    return None, False, None, False
