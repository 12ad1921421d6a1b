"""A trace that can run the graph so far, and so lets Python and the host have the values that they need."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, Literal, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from vyrelab.arraylike import Window
from vyrelab.errors import LimitError, VyrelabError, warn
from vyrelab.frontend.numpy.drafts import Draft, graph_of, needed_by
from vyrelab.frontend.numpy.formula import as_value
from vyrelab.frontend.numpy.recorder import MOST_TRACED, Recorder, refusal
from vyrelab.frontend.numpy.traced_array import Storage, TracedArray
from vyrelab.frontend.source import caller_source
from vyrelab.fusion.codes import CODES, HOST_CALL, LONG_TRACE, VALUE_NEEDED
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.types import BY_NUMPY_TYPE
from vyrelab.jit.plans import Runnable
from vyrelab.jit.recording import Break, Stretch
from vyrelab.runtime.arrays import DeviceArray, DeviceView, memory_identity, snapshot, to_device
from vyrelab.runtime.devices import Device, DeviceLike

LATER_STRETCH = 2048  # operations
Purpose = Literal["call", "record", "rehearse"]


class Survivors(NamedTuple):
    """Arrays that outlive a call, and the `value` that the one holds or that the several are views of."""

    arrays: list[TracedArray]
    value: Draft


class CallRecorder(Recorder):
    """One call under `jit`. `steps` are its plans and its breaks, in the order of their first turns."""

    def __init__(
        self,
        name: str,
        float64: bool,
        warned: set[Any],
        strict: bool,
        which: DeviceLike,
        runnable: Callable[[ProgramGraph, None], Runnable],
    ) -> None:
        super().__init__(float64, warned)
        self.name, self._strict, self._which, self._runnable = name, strict, which, runnable
        self.steps: dict[Hashable, Stretch | Break] = {}
        self.purpose: Purpose = "call"
        self.device: Device | None = None
        self._computed: WeakValueDictionary[int, TracedArray] = WeakValueDictionary()  # arrays from before a break
        self._residents: dict[Hashable, Draft] = {}
        self._cut: Hashable = None
        self._in_break, self._moved, self._waited = False, 0, 0.0

    @property
    def can_break(self) -> bool:
        return not (self._strict or self.finished or self.loop_start >= 0)

    def value_needed(self, what: str, error: VyrelabError) -> AbstractContextManager[None]:
        return self._break(VALUE_NEEDED, what, error) if self.can_break else self._refuse(error)

    def host_call(self, what: str, error: VyrelabError) -> AbstractContextManager[None]:
        return self._break(HOST_CALL, what, error) if self.can_break else self._refuse(error)

    def record(self, name: str, action: Any, inputs: Any, outputs: Any) -> dict[str, Draft]:
        """A long trace is cut. It is cut again at the same place, so that the later stretches share a plan."""
        if self.operations >= (MOST_TRACED if self._cut is None else LATER_STRETCH) and self.can_break:
            place = caller_source(self.package), name
            if self.operations >= MOST_TRACED or place == self._cut:
                self._cut, cause = place, f"It has passed {MOST_TRACED:,} operations."
                with self._break(LONG_TRACE, "the Python loop", refusal(LimitError, cause, CODES[LONG_TRACE].fix)):
                    self._run_so_far(*inputs.values())
        return super().record(name, action, inputs, outputs)

    def elements(self, draft: Draft) -> NDArray[Any]:
        if draft.producer:
            self._run_so_far(draft)
        if draft.host is None:
            draft.host = np.asarray(draft.device)
            self._moved += draft.host.nbytes
        return draft.host

    def received(self, array: NDArray[Any]) -> Draft:
        self._moved += array.nbytes
        return Draft("from_host", BY_NUMPY_TYPE[array.dtype], array.shape, host=array)

    def resident(self, array: Any) -> Draft:
        key = id(memory_identity(array)), array.shape
        if key not in self._residents:
            self._residents[key] = Draft("captured", BY_NUMPY_TYPE[array.dtype], array.shape, device=snapshot(array))
        return self._residents[key]

    def compute(self, wanted: Iterable[Draft], waits: bool) -> None:
        """Run what these values need, and leave them on the device."""
        began = time.perf_counter()
        if outputs := sorted({draft for draft in wanted if draft.producer}, key=lambda draft: draft.serial):
            nodes, starts = needed_by(outputs)
            runnable = self._runnable(graph := graph_of(self.name, nodes, starts, outputs, {}), None)
            inputs = [self.on_device(start) for start in starts if not start.constant]
            results, self.device = runnable.run(inputs, self._which, waits)
            self.count(runnable, lambda: inputs)
            if self.purpose != "call":  # or the kernels' time would count as the break's
                next(iter(results.values())).wait()
            for draft, output in zip(outputs, graph.result, strict=True):
                draft.name, draft.producer, draft.device = output.name, None, results[output.name]
        self._waited += time.perf_counter() - began

    def count(self, runnable: Runnable, inputs: Callable[[], list[Any]]) -> None:
        if self.purpose != "call" and runnable.graph.nodes:
            stretch: Any = self.steps.get(runnable.shared) or Stretch(runnable.plan, 0, tuple(inputs()))
            self.steps[runnable.shared] = replace(stretch, count=stretch.count + 1)

    def on_device(self, draft: Draft) -> DeviceArray:
        if draft.device is None:
            draft.device = to_device(draft.host, self._which, float64=True)
        return draft.device

    def survivors(self) -> list[Survivors]:
        """The traced arrays that something still holds, by the memory that they share."""
        by_storage: dict[Storage, list[TracedArray]] = {}
        for array in (*self._computed.values(), *self.arrays.values()):
            if type(array) is TracedArray and array.is_ordinary:
                by_storage.setdefault(array.storage, []).append(array)
        return [
            Survivors(arrays, as_value(TracedArray.whole(self, storage) if arrays[1:] else arrays[0]))
            for storage, arrays in by_storage.items()
        ]

    def release(self, survivors: list[Survivors]) -> None:
        """Turn each into a device array, wherever it is held. Their values have been computed."""
        for arrays, value in survivors:
            memory = snapshot(self.on_device(value))
            for array in arrays:
                window = Window(memory, array.steps, array.offset, array.writeable)
                new = (
                    DeviceView(array.shape, window)
                    if arrays[1:] and (array.storage.shape or array.storage.is_array)
                    else memory
                )
                vars(array).clear()
                object.__setattr__(array, "__class__", type(new))
                vars(array).update(vars(new))

    def _run_so_far(self, *wanted: Draft) -> None:
        """Compute these, and whatever else the function still holds."""
        storages = {*(array.storage for array in list(self.arrays.values())), *self.written}
        for storage in storages:
            storage.small_writes.clear()
        self._computed.update(self.arrays)
        self.arrays.clear()
        self.written.clear()
        self.operations = 0
        self.compute([*wanted, *(storage.draft for storage in storages)], waits=True)

    @contextmanager
    def _break(self, code: str, what: str, error: VyrelabError) -> Iterator[None]:
        if self._in_break:
            yield
            return
        self._in_break, self._moved, self._waited, began = True, 0, 0.0, time.perf_counter()
        self.breaks += 1
        try:
            yield
        finally:
            self._in_break = False
        ms, source = (time.perf_counter() - began - self._waited) * 1e3, caller_source(self.package)
        known: Any = self.steps.get((code, what, source)) or Break(code, what, source, error.fix)
        sums = {"count": known.count + 1, "bytes": known.bytes + self._moved, "ms": known.ms + ms}
        self.steps[code, what, source] = replace(known, **sums)
        if code != VALUE_NEEDED and source not in self.warned:
            self.warned.add(source)
            warn(f"{code}: {what} runs {'on the host' if code == HOST_CALL else 'in stretches'}. {error}")
