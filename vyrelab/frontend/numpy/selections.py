"""`x[mask]`, whose length depends on data. It is kept at full size for as long as that will do."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from vyrelab.errors import InputTypeError
from vyrelab.frontend.numpy.dispatch import NumpyCall, StandIn, function_for, stand_ins, substituted, traced_or_on_host
from vyrelab.frontend.numpy.drafts import same_contents
from vyrelab.frontend.numpy.formula import checked, copied, shape_of
from vyrelab.frontend.numpy.host import move_to_device, written_on_host
from vyrelab.frontend.numpy.indexing import WHOLE, check_mask, gathered
from vyrelab.frontend.numpy.traced_array import TracedArray

_ELEMENTWISE = {np.astype, np.clip, np.round, np.around, np.copy, np.where, np.isclose, np.nan_to_num}
_SKIPPING = {np.sum, np.prod, np.mean, np.var, np.std, np.any, np.all}  # those that take where=
_SKIPPING |= {np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd}
_EXTREMES = {np.min, np.amin, np.max, np.amax, np.nanmin, np.nanmax, np.ptp}
_POSITIONS = {np.argmin, np.argmax, np.nanargmin, np.nanargmax}
_REDUCTIONS = _SKIPPING | _EXTREMES | _POSITIONS | {np.count_nonzero, np.linalg.norm, np.average}
_BASIC = int, slice, type(None), type(...)


class _NeedsLength(Exception):
    """The call cannot be made at full size."""


class Selection(StandIn):
    """The rows of `full` for which `mask` holds. Both have their selecting axes as one, the first."""

    is_ordinary = _is_scalar = False

    def __init__(self, full: TracedArray, mask: TracedArray) -> None:
        self.full, self.mask, self.recorder, self.dtype = full, mask, full.recorder, full.dtype
        self._resolved: Any = None

    @staticmethod
    def of(array: TracedArray, mask: TracedArray) -> Selection:
        check_mask(array, mask)
        return Selection(copied(array).reshape(mask.size, *array.shape[mask.ndim :]), copied(mask).reshape(-1))

    @property
    def resolved(self) -> Any:
        """The array itself. Its length takes a break."""
        if self._resolved is None:
            self._resolved = self.full[self.mask] if self.recorder.finished else gathered(self.full, [self.mask])
            del self.full, self.mask
        return self._resolved

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        if self._resolved is None and self.recorder.can_break:  # which spares a plan for each length
            return int(self.mask.sum()), *self.full.shape[1:]
        return self.resolved.shape

    @property
    def ndim(self) -> int:
        return (self.full if self._resolved is None else self._resolved).ndim

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self.resolved.__array__(dtype, copy)

    def __bool__(self) -> bool:
        return bool(self.resolved)

    def __format__(self, spec: str) -> str:
        return format(self.resolved, spec) if self.recorder.can_break or self.recorder.finished else repr(self)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return repr(self.resolved) if self.recorder.finished else f"<traced {self.dtype}, under a mask>"

    def at_full_size(self, value: Any) -> Any:
        """An operand of an elementwise call, as the full-size array that it stands for."""
        if not isinstance(value, Selection):
            shape = () if isinstance(value, type) else shape_of(value)
            if len(shape) < self.ndim or (len(shape) == self.ndim and shape[0] == 1):
                return value
        elif value._resolved is None and value.ndim == self.ndim and _same_mask(self.mask, value.mask):
            return value.full
        raise _NeedsLength

    def fits(self, value: Any) -> bool:
        try:
            self.at_full_size(value)
        except _NeedsLength:
            return False
        return True

    def dispatched(self, call: NumpyCall, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if self._resolved is None and not self.recorder.finished:
            try:
                return self._unresolved(function_for(call), args, kwargs)
            except _NeedsLength:
                pass
        args = [substituted(each, resolved) for each in args]
        return self.resolved._apply(call, args, {key: substituted(each, resolved) for key, each in kwargs.items()})

    def _unresolved(self, call: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        is_first = bool(args) and args[0] is self
        if isinstance(call, np.ufunc) and call.nout == 1 and not call.signature and set(kwargs) <= {"out", "dtype"}:
            if any(out is not self for out in kwargs.get("out", ())):
                raise _NeedsLength
            result = call(
                *map(self.at_full_size, args), **dict(kwargs) | ({"out": self.full} if "out" in kwargs else {})
            )
            return self if "out" in kwargs else Selection(result, self.mask)
        for target in written_on_host(call, args, kwargs):
            move_to_device(target)
        if call is operator.setitem and all(each.is_ordinary for each in stand_ins(args[:2])):
            return traced_or_on_host(call, args, kwargs, self.recorder)
        key = args[1] if call is operator.getitem and is_first and type(args[1]) is tuple else ()
        if key and all(type(part) in _BASIC for part in key) and key[0] == WHOLE:
            return Selection(self.full[key], self.mask)
        pair: list[Any] = [*args, kwargs.get("weights")][:2] if len(args) + len(kwargs) == 2 else []
        if pair and all(isinstance(each, Selection) and each.ndim == 1 and self.fits(each) for each in pair):
            if call is np.average:
                return (pair[0] * pair[1]).sum() / pair[1].sum()
            if call in (np.dot, np.vdot, np.inner, np.matmul):
                left, right = (np.where(self.mask, each.full, each.dtype.type(0)) for each in pair)
                return left @ right
        if getattr(call, "__hash__", None) is None or stand_ins(list(kwargs.values())) or kwargs.get("out") is not None:
            raise _NeedsLength
        if call in _ELEMENTWISE and (call is not np.where or len(args) == 3):
            return Selection(self.full._apply(call, [self.at_full_size(each) for each in args], kwargs), self.mask)
        if call in _REDUCTIONS and is_first and not stand_ins(args[1:]):
            try:
                _, *options = inspect.signature(call).bind(*args, **kwargs).arguments.items()
            except TypeError as error:
                raise InputTypeError(f"np.{call.__name__}: {error}.", "Check its arguments.") from None
            return self._reduced(call, dict(options))
        raise _NeedsLength

    def _reduced(self, call: Any, options: dict[str, Any]) -> Any:
        full, axis = self.full, options.get("axis")
        mask: Any = self.mask[(..., *[None] * (full.ndim - 1))]
        if options.keys() & {"where", "weights", "returned"} or not full.size:
            raise _NeedsLength
        if axis is not None and 0 not in normalize_axis_tuple(axis, full.ndim):
            return Selection(call(full, **options), self.mask)
        if call in _SKIPPING or call is np.average or "initial" in options:
            return (np.mean if call is np.average else call)(full, where=mask, **options)
        if call is np.count_nonzero or (
            call is np.linalg.norm and options.get("ord") in (None, "fro", 0, 1, 2, np.inf)
        ):
            return call(np.where(mask, full, full.dtype.type(0)), **options)
        if call is np.linalg.norm:
            raise _NeedsLength
        # A row that is left out takes the place of the first that is not, which changes no extreme.
        cause = f"np.{call.__name__} of no elements is undefined, and the mask is all false."
        first = checked(self.mask.argmax(), self.mask.any(), cause, "Test mask.any() first.")
        result = call(np.where(mask, full, full[first]), **options)
        if call in _EXTREMES:
            return result
        row, place = np.divmod(result, full.size // len(full) if axis is None else 1)
        before = (self.mask & (np.arange(len(full), dtype=np.int32) < row[..., None])).sum(-1)
        return before * (full.size // len(full) if axis is None else 1) + place


def resolved(value: Any) -> Any:
    return value.resolved if isinstance(value, Selection) else value


def _same_mask(a: TracedArray, b: TracedArray) -> bool:
    alike = (a.shape, a.index_over(a.shape)) == (b.shape, b.index_over(b.shape))
    return alike and same_contents(a.storage.draft, b.storage.draft)
