"""Views, and the calls that rearrange or join arrays."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from vyrelab.arraylike import flat
from vyrelab.errors import LimitError
from vyrelab.frontend.numpy.dispatch import implements, substituted, unsupported
from vyrelab.frontend.numpy.formula import Formula, copied, is_number, lifted, promoted, rearranged, recorder_of
from vyrelab.frontend.numpy.recorder import refusal
from vyrelab.frontend.numpy.traced_array import TracedArray
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import CLAMP, GUARD, Index, ceil_div
from vyrelab.ir.types import BOOL, BY_NUMPY_TYPE, F32, I32, U32

PIECES_PER_NODE = 4  # so that joining any number of arrays fits the bindings of any device
_ORDER_WARNING = (
    'The order in memory of a computed or broadcast array is not known, so order="K" or "A" may list its elements '
    'otherwise than NumPy would. Use "C" or "F".'
)


def _as_list(array: TracedArray) -> Any:
    """The numbers of an argument that decides a shape. It takes a break."""
    return array.tolist()


def _viewed(function: Any, array: TracedArray, *args: Any, **kwargs: Any) -> Any:
    args = substituted(args, _as_list)
    return array.viewed(lambda stand_in: function(stand_in, *args, **kwargs))


for _function in (
    *(np.transpose, np.swapaxes, np.moveaxis, np.matrix_transpose, np.squeeze, np.expand_dims, np.broadcast_to),
    *(np.fliplr, np.flipud, np.rot90, np.diagonal, np.atleast_1d, np.atleast_2d, np.atleast_3d, sliding_window_view),
    *(np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit, np.rollaxis, np.unstack, np.ndarray.transpose),
):
    implements(_function, _function)(_viewed)


def _of_stand_ins(question: Any, *args: Any, **kwargs: Any) -> Any:
    """The answer to a question that only shapes and types decide."""

    def blank(array: TracedArray) -> Any:
        return array.dtype.type() if array._is_scalar else np.broadcast_to(array.dtype.type(), array.shape)

    return question(*substituted(args, blank), **kwargs)


for _question in (
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.isscalar, np.iterable, np.isrealobj, np.iscomplexobj),
    *(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from),
):
    implements(_question, _question)(_of_stand_ins)


@implements(np.copy)
def _copy(a: TracedArray, order: str = "C") -> TracedArray:
    return copied(a.T).T if order == "F" else copied(a)


@implements(as_strided)
def _as_strided(x: TracedArray, shape: Any = None, strides: Any = None, *, writeable: bool = True) -> TracedArray:
    shape, strides = tuple(x.shape if shape is None else shape), x.strides if strides is None else strides
    steps = tuple(int(stride) // x.itemsize for stride in strides)
    view = TracedArray(x.recorder, x.storage, shape, steps, x.offset, writeable and x.writeable)
    spans = [step * (extent - 1) for step, extent in zip(steps, shape, strict=True)]
    low, high = (x.offset + sum(end(0, span) for span in spans) for end in (min, max))
    if any(stride % x.itemsize for stride in strides) or (
        view.size and (low < 0 or high >= math.prod(x.storage.shape))
    ):
        raise refusal(LimitError, "These strides leave the array, or its elements.", "Work them out from x.strides.")
    return view


@implements(np.flip)
def _flip(m: TracedArray, axis: Any = None) -> TracedArray:
    return m.viewed(lambda stand_in: np.flip(stand_in, axis)) if m.ndim else copied(m)


@implements(np.reshape)
def _reshape(a: TracedArray, shape: Any, order: str = "C", *, copy: bool | None = None) -> TracedArray:
    shape = substituted(shape, _as_list)
    if order in ("A", "a"):
        flags = _in_memory_order(a).flags
        order = "F" if flags.f_contiguous and not flags.c_contiguous else "C"
    if order == "F":
        return _reshape(a.T, tuple(np.atleast_1d(shape))[::-1], copy=copy).T
    if order != "C":
        raise unsupported(f"order={order!r}", 'Use "C" or "F".')
    is_view = _is_view_in_numpy(a, shape)
    if copy is None and is_view is not False:
        with suppress(ValueError):  # NumPy would copy; a shape that does not fit fails again below
            return _reshape(a, shape, copy=False)
        if is_view:  # but not here, so a write would be lost
            result = _reshape(a, shape, copy=True)
            return np.broadcast_to(result, result.shape)  # type: ignore[return-value]
    return (a if copy is False else copied(a)).viewed(lambda stand_in: np.reshape(stand_in, shape, copy=False))


def _is_view_in_numpy(a: TracedArray, shape: Any) -> bool | None:
    """Whether reshaping a view of an argument that is not C-contiguous needs no copy; None for any other array."""
    if a.storage.strides is None or not a.size:
        return None
    try:
        np.reshape(_as_laid_out(a), shape, copy=False)
    except ValueError:
        return False
    return True


def _as_laid_out(a: TracedArray) -> Any:
    """An array with the strides that NumPy has for this one, and elements that must not be touched."""
    own = a.strides
    if (strides := a.storage.strides) and a.size:

        def place(offset: int) -> int:
            return int(np.dot(np.unravel_index(offset, a.storage.shape), strides))

        ends = (a.offset + step * (n > 1) for step, n in zip(a.steps, a.shape, strict=True))
        own = tuple(place(end) - place(a.offset) for end in ends)
    return as_strided(np.empty(1, a.dtype), a.shape, own)


def _in_memory_order(a: TracedArray) -> Any:
    """The same, for a call whose result depends on it. Only the layout of an argument is known."""
    is_argument = any(storage is a.storage for *_, storage in a.recorder.arguments)
    is_broadcast = any(not step and n > 1 for step, n in zip(a.steps, a.shape, strict=True))
    if is_broadcast or (not is_argument and sum(n > 1 for n in a.storage.shape) > 1):
        a.recorder.doubt(_ORDER_WARNING)
    return _as_laid_out(a)


@implements(np.ndarray.conj)
@implements(np.ndarray.conjugate)
def _conjugate(a: TracedArray) -> TracedArray:
    """Unlike the function, the method gives a real array itself."""
    return a


@implements(np.ndarray.view)
def _view(a: TracedArray, dtype: Any = None) -> TracedArray:
    if dtype is None or dtype is np.ndarray:
        return a[...]
    may_be_narrowed = a.type == F32 and a.recorder.has_narrowed and a.storage.is_narrowed is None
    if a.storage.is_narrowed or (may_be_narrowed and np.dtype(dtype).itemsize > a.itemsize):
        raise refusal(LimitError, "This float64 array runs as float32, whose bits differ.", "Pass float64=True.")
    target = BY_NUMPY_TYPE.get(np.dtype(dtype))
    if target is None or {target, a.type} - {F32, I32, U32}:
        raise unsupported(f"A view of {a.dtype} as {np.dtype(dtype)}")
    formula = Formula.over(a)
    bits = formula.map("view", ir.Bitcast(target, formula.read(a, a.type)), target)
    return np.broadcast_to(bits, bits.shape)  # type: ignore[return-value]  # a write would not reach the original


@implements(np.ndarray.reshape)
def _reshape_method(a: TracedArray, *shape: Any, order: str = "C", copy: bool | None = None) -> TracedArray:
    return _reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(flat)
def _flat(a: TracedArray) -> TracedArray:
    with suppress(ValueError):
        return _reshape(a, -1, copy=False)
    return np.broadcast_to(_ravel(a), a.size)  # type: ignore[return-value]


@implements(np.ndarray.flatten)
def _flatten(a: TracedArray, order: str = "C") -> TracedArray:
    return copied(_ravel(a, order))


@implements(np.ravel)
def _ravel(a: TracedArray, order: str = "C") -> TracedArray:
    if order in ("K", "k"):
        strides = _in_memory_order(a).strides
        a, order = a.transpose(np.argsort(-np.abs(strides), kind="stable").tolist()), "C"
    line = _reshape(a, -1, order)
    is_spaced = a.storage.strides is not None and abs(min(a.storage.strides, key=abs)) != a.itemsize
    return line if line.steps == (1,) and not is_spaced else copied(line)


def _picked(array: TracedArray, formula: Formula, coordinates: Sequence[Index]) -> TracedArray:
    return rearranged(array, formula.shape, array.index_at(coordinates) if formula.size else Index())


@implements(np.roll)
def _roll(a: TracedArray, shift: Any, axis: Any = None) -> TracedArray:
    if axis is None:
        return _roll(a.ravel(), shift, 0).reshape(a.shape)
    formula = Formula.over(a)
    coordinates = formula.coordinates
    shift, axes = substituted(shift, _as_list), normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    for places, along in np.broadcast(shift, axes):
        coordinates[along] = (coordinates[along] - int(places)) % max(1, a.shape[along])
    return _picked(a, formula, coordinates)


@implements(np.tile)
def _tile(a: TracedArray, reps: Any) -> TracedArray:
    reps = (1,) * (a.ndim - np.size(reps)) + tuple(np.atleast_1d(reps))
    a = a[(None,) * (len(reps) - a.ndim) + (...,)]
    formula = Formula(a.recorder, np.multiply(a.shape, reps))
    return _picked(a, formula, [at % max(1, n) for at, n in zip(formula.coordinates, a.shape, strict=True)])


@implements(np.repeat)
def _repeat(a: TracedArray, repeats: Any, axis: int | None = None) -> TracedArray:
    a = a.ravel() if axis is None else a
    along = normalize_axis_index(axis or 0, a.ndim)
    if np.ndim(repeats) or repeats < 1:
        return a.take(np.repeat(np.arange(a.shape[along]), substituted(repeats, _as_list)), along)
    formula = Formula(a.recorder, [n * repeats if k == along else n for k, n in enumerate(a.shape)])
    return _picked(a, formula, [at // int(repeats) if k == along else at for k, at in enumerate(formula.coordinates)])


def _reflected(at: Index, extent: int, repeats_edge: bool) -> Index:
    period = 2 * extent if repeats_edge else 2 * (extent - 1)
    if at.low < -period // 2 or at.high >= period:  # more than one bounce
        at = at % max(1, period)
    if repeats_edge:
        return at.clamped(extent + 1) + (at + 1).clamped(extent + 1) - at - 1
    return at.clamped(extent) * 2 - at


_PADDED_POSITIONS = {
    "constant": lambda at, n: at,
    "edge": lambda at, n: at,
    "wrap": lambda at, n: at % n,
    "reflect": lambda at, n: _reflected(at, n, repeats_edge=False),
    "symmetric": lambda at, n: _reflected(at, n, repeats_edge=True),
}


@implements(np.pad)
def _pad(array: TracedArray, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> TracedArray:
    if mode not in _PADDED_POSITIONS:
        raise unsupported(f"np.pad with mode={mode!r}", f"Use one of: {', '.join(_PADDED_POSITIONS)}.")
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).astype(int, casting="same_kind")
    if (widths < 0).any() or (mode != "constant" and ((widths.T > 0) & (np.array(array.shape) == 0)).any()):
        raise ValueError("widths cannot be negative, and an empty axis can only be padded with a constant")
    formula = Formula(array.recorder, array.shape + widths.sum(1))
    places = [at - int(before) for at, (before, _) in zip(formula.coordinates, widths, strict=True)]
    sizes = [max(1, n) for n in array.shape]
    clamp = GUARD if mode == "constant" else CLAMP
    inside = [_PADDED_POSITIONS[mode](at, n).clamped(n, clamp) for at, n in zip(places, sizes, strict=True)]
    if mode != "constant":
        return _picked(array, formula, inside)
    body = formula.read(array if array.size else 0, array.type, inside)
    fills = np.broadcast_to(constant_values, (array.ndim, 2))
    for at, n, (before, after) in zip(places, array.shape, fills, strict=True):
        for test in formula.within(at, n):
            fill = before if isinstance(test, ir.Binop) and test.op == "ge" else after
            body = ir.Select(test, body, formula.read(fill, array.type))
    return formula.map("pad", body, array.type)


def _lifted_all(arrays: Any) -> list[TracedArray]:
    recorder = recorder_of(arrays)
    return [lifted(array, recorder) for array in arrays]


@implements(np.concatenate)
def _concatenate(arrays: Any, axis: int | None = 0) -> TracedArray:
    pieces = [piece.ravel() if axis is None else piece for piece in _lifted_all(arrays)]
    along, dtype = normalize_axis_index(axis or 0, pieces[0].ndim), promoted(*pieces)
    if len({(*piece.shape[:along], piece.ndim, *piece.shape[along + 1 :]) for piece in pieces}) > 1:
        raise ValueError(f"the shapes {[piece.shape for piece in pieces]} differ on another axis than {along}")

    def joined(parts: list[TracedArray]) -> TracedArray:
        if len(parts) > PIECES_PER_NODE:
            step = ceil_div(len(parts), PIECES_PER_NODE)
            runs = [parts[start : start + step] for start in range(0, len(parts), step)]
            parts = [run[0] if len(run) == 1 else joined(run) for run in runs]
        *starts, length = itertools.accumulate((part.shape[along] for part in parts), initial=0)
        formula = Formula(parts[0].recorder, [length if k == along else n for k, n in enumerate(parts[0].shape)])
        body, position = None, formula.coordinates[along]
        for part, start in zip(parts, starts, strict=True):
            at = formula.coordinates
            at[along] = (position - start).clamped(part.shape[along], GUARD)
            value, tests = formula.read(part, dtype, at), formula.within(position - start, length)
            body = ir.Select(ir.joined("and", tests), value, body or value) if tests else value
        assert body is not None
        return formula.map("concatenate", body, dtype)

    return joined([piece for piece in pieces if piece.shape[along]] or pieces[:1])


@implements(np.stack)
def _stack(arrays: Any, axis: int = 0) -> TracedArray:
    return _concatenate([np.expand_dims(piece, axis) for piece in _lifted_all(arrays)], axis)


def _at_least(ndim: int, arrays: Any) -> list[TracedArray]:
    return [piece[(None,) * (ndim - piece.ndim) + (...,)] for piece in _lifted_all(arrays)]


@implements(np.vstack)
def _vstack(tup: Any) -> TracedArray:
    return _concatenate(_at_least(2, tup))


@implements(np.hstack)
def _hstack(tup: Any) -> TracedArray:
    pieces = _at_least(1, tup)
    return _concatenate(pieces, min(1, pieces[0].ndim - 1))


@implements(np.dstack)
def _dstack(tup: Any) -> TracedArray:
    return _concatenate([piece[..., None] if piece.ndim == 2 else piece for piece in _at_least(2, tup)], 2)


@implements(np.column_stack)
def _column_stack(tup: Any) -> TracedArray:
    return _concatenate([piece[:, None] if piece.ndim == 1 else piece for piece in _at_least(1, tup)], 1)


def joined_by(joiner: Any, key: Any) -> Any:
    """`np.r_[key]` or `np.c_[key]`."""
    return joiner[key]


@implements(joined_by)
def _joined_by(joiner: Any, key: Any) -> TracedArray:
    pieces = key if type(key) is tuple else (key,)
    if any(isinstance(piece, str | slice) for piece in pieces):
        raise unsupported("np.r_ or np.c_ with a range or an option", "Use np.concatenate.")
    dtype = promoted(*pieces).numpy
    pieces = tuple(np.asarray(piece, dtype) if is_number(piece) else piece for piece in pieces)
    if joiner is np.r_:
        return _concatenate(_at_least(1, pieces))
    return _concatenate([piece[:, None] if piece.ndim == 1 else piece for piece in _at_least(1, pieces)], -1)


@implements(np.diff)
def _diff(a: TracedArray, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> TracedArray:
    before = (slice(None),) * normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = [1 if k == len(before) else extent for k, extent in enumerate(a.shape)]
        pieces = (piece for piece in (prepend, a, append) if piece is not None)
        a = _concatenate([piece if np.ndim(piece) else np.broadcast_to(piece, edge) for piece in pieces], axis)
    for _ in range(n):
        later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
        a = later != earlier if a.type == BOOL else later - earlier
    return a


@implements(np.triu, "triu", "ge")
@implements(np.tril, "tril", "le")
def _triangle(name: str, keeps: str, m: TracedArray, k: int = 0) -> TracedArray:
    formula = Formula(m.recorder, m.shape * 2 if m.ndim == 1 else m.shape)
    *_, row, column = formula.coordinates
    kept = ir.Binop(keeps, formula.position(column - row), ir.lit(I32, k))
    return formula.map(name, ir.Select(kept, formula.read(m, m.type), ir.lit(m.type, 0)), m.type)
