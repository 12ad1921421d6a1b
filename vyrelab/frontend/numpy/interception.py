"""What is called in place of each thing that a traced function calls."""

import operator
import sys
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from vyrelab.errors import InputError
from vyrelab.frontend.numpy.dispatch import NumpyCall, StandIn, dispatch, stand_ins
from vyrelab.frontend.numpy.host import adopted, known_as_plain
from vyrelab.frontend.numpy.recorder import ACTIVE, Recorder, refusal
from vyrelab.frontend.numpy.rewriting import rewritten
from vyrelab.frontend.numpy.shapes import joined_by
from vyrelab.frontend.source import role_of

_MAKERS = {  # of arrays that a function may go on to write traced values into
    *("zeros", "empty", "ones", "full", "eye", "identity", "ndarray", "array", "asarray", "arange", "linspace"),
    *("zeros_like", "empty_like", "ones_like", "full_like", "copy", "astype", "diag", "tile", "repeat"),
    *("outer", "concatenate", "stack", "meshgrid", "pad", "fromfunction"),
}
_RANDOM = "numpy.random", "random", "_random"


class _Hook:
    """What rewriting.py puts before each call, so that a trace can replace it. Outside a trace it changes nothing."""

    def __matmul__(self, call: Any) -> Any:
        recorder = ACTIVE.get()
        return call if recorder is None or not callable(call) else intercepted(call, recorder)

    def __mod__(self, subject: Any) -> Any:
        return _blank(subject)

    def __getitem__(self, subscript: tuple[Any, Any]) -> Any:
        array, key = subscript
        if type(array) is np.ndarray and type(key) is not int and stand_ins([key]):
            return dispatch(operator.getitem, subscript, {})
        if (array is np.r_ or array is np.c_) and stand_ins([key]):
            return dispatch(joined_by, subscript, {})
        return array[key]


_HOOK = _Hook()


def package_of(call: Any) -> str:
    return _module_of(call.func if isinstance(call, partial) else call).partition(".")[0]


def intercepted(call: Any, recorder: Recorder) -> Any:
    """The user's own code is rewritten, NumPy's calls are traced, and other libraries get what they can take."""
    kind, owner = type(call), getattr(call, "__self__", None)
    if kind is np.ufunc or type(owner) is np.ufunc:
        return call
    if call is isinstance or call is type:
        return _isinstance if call is isinstance else _type
    if kind is FunctionType and hasattr(call, "registry"):  # functools.singledispatch
        return lambda first, *rest, **named: intercepted(call.dispatch(_type(first)), recorder)(first, *rest, **named)
    if kind is partial:
        return partial(intercepted(call.func, recorder), *call.args, **call.keywords)
    if kind is BuiltinFunctionType and type(owner) is np.ndarray:
        return partial(_numpys, recorder, getattr(np.ndarray, call.__name__), owner)
    module = _module_of(call)
    if recorder.loop_start >= 0 and (module.startswith(_RANDOM) or getattr(call, "__name__", "") == "rvs"):
        cause = "The step of vl.loop is traced once, so every step would get the same random numbers."
        raise refusal(InputError, cause, "Draw them all before the loop, or write a Python loop.")
    role = role_of(module, recorder.package)
    if role == "python":
        return call
    code = call.__func__ if kind is MethodType else call if kind is FunctionType else _entry_point(call)
    if call is np.nditer or module.startswith("numpy.ma"):  # these keep their arrays, so they get read-only ones
        role = "library"
    if role == "numpy" or (type(code) is not FunctionType and not isinstance(call, type) and "numpy" not in module):
        return partial(_numpys, recorder, call)
    if role == "library":
        return partial(_librarys, recorder, call)
    if type(code) is not FunctionType:
        return call
    if isinstance(call, type):
        return partial(_constructed, call, rewritten(code, _HOOK))
    return (
        rewritten(code, _HOOK)
        if code is call
        else MethodType(rewritten(code, _HOOK), owner if kind is MethodType else call)
    )


def _entry_point(call: Any) -> Any:
    """The `__init__` of an ordinary class, or the `__call__` of an object."""
    if isinstance(call, type):
        is_ordinary = type(call).__call__ is type.__call__ and call.__new__ is object.__new__
        return call.__init__ if is_ordinary else None  # type: ignore[misc]
    return type(call).__call__


def _module_of(call: Any) -> str:
    if type(call) is MethodType:
        return _module_of(call.__func__)
    if type(call) is FunctionType:  # whose own __module__ may be that of what it wraps
        return str(call.__globals__.get("__name__"))
    if type(call).__name__ == "fortran":  # BLAS and LAPACK
        return "scipy"
    if isinstance(call, type | BuiltinFunctionType) or "cython" in type(call).__name__:
        return call.__module__ or type(getattr(call, "__self__", None)).__module__
    return str(getattr(call, "__objclass__", type(call)).__module__)


def _numpys(recorder: Recorder, call: NumpyCall, /, *args: Any, **kwargs: Any) -> Any:
    """A call of NumPy's, or of other code that needs real arrays."""
    given = (*args, *kwargs.values())
    if stand_ins(given):
        return dispatch(call, args, kwargs)
    result = call(*args, **kwargs)
    return adopted(result, recorder, given, of_data=False) if getattr(call, "__name__", "") in _MAKERS else result


def _librarys(recorder: Recorder, call: NumpyCall, /, *args: Any, **kwargs: Any) -> Any:
    """A call of Python in another package, which may work on stand-ins, or may ask for their elements."""
    (plain, options), breaks = known_as_plain(args, kwargs), recorder.breaks
    result = call(*plain, **options)
    is_fresh = type(result) is np.ndarray and result.flags.owndata and sys.getrefcount(result) <= 2
    return adopted(result, recorder, (), of_data=True) if is_fresh and recorder.breaks > breaks else result


def _constructed(kind: type, initialise: NumpyCall, /, *args: Any, **kwargs: Any) -> Any:
    instance: Any = object.__new__(kind)
    initialise(instance, *args, **kwargs)
    return instance


def _blank(value: Any) -> Any:
    """What stands for a stand-in where only its type and shape are asked about."""
    if not isinstance(value, StandIn):
        return value
    return value.dtype.type() if value._is_scalar else np.broadcast_to(value.dtype.type(), value.shape)


def _isinstance(value: Any, kinds: Any, /) -> bool:
    return isinstance(value, kinds) or (isinstance(value, StandIn) and issubclass(_type(value), kinds))


def _type(value: Any, /, *rest: Any, **named: Any) -> Any:
    if rest or not isinstance(value, StandIn):
        return type(value, *rest, **named)
    return value.dtype.type if value._is_scalar else np.ndarray
