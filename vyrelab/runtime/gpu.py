"""The back end for a wgpu adapter: it links a schedule once, and then binds and replays it."""

import itertools
import operator
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import wgpu
from numpy.typing import DTypeLike, NDArray

from vyrelab.errors import DeviceMemoryError, LimitError, VyrelabError
from vyrelab.ir import syntax as ir
from vyrelab.ir.types import BY_NUMPY_TYPE, U32, DType
from vyrelab.runtime import adapters
from vyrelab.runtime.adapters import require_unforked
from vyrelab.runtime.backend import Backend, Doubt, Lap, Run, Stopwatch, dropped_dispatch
from vyrelab.runtime.backlog import Backlog
from vyrelab.runtime.caches import PIPELINES, Cache, empty_caches, share_of_memory
from vyrelab.runtime.devices import Device, has_timestamps
from vyrelab.runtime.linking import Linked, Pipeline, link
from vyrelab.runtime.memory import Memory, Pool
from vyrelab.runtime.queue import MOST_SPANS, Command, Queue
from vyrelab.runtime.replay import Replay
from vyrelab.runtime.schedule import Copy, Dispatch, Repeat, Schedule, Shader
from vyrelab.runtime.threads import side_by_side

WARM_UP_SECONDS = 0.4  # an idle H100 needs about 0.3 s of sustained work to reach its full clock
_BALLAST_BYTES = 64 << 20
_COMPILING_THREADS = 8  # most of the time is the driver's, which releases the GIL

_BIND_GROUPS: Cache[Any] = Cache("bind groups", 2048)
_LOOP_PROBE = """
@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@compute @workgroup_size(1) fn main() {
    var steps = 0u;
    for (var i = 0u; i < data[0]; i++) { steps = (steps + 1u) ^ data[1]; }
    data[2] = steps;
}"""
_SUBGROUP_PROBE = """
@group(0) @binding(0) var<storage, read_write> data: array<u32>;
@compute @workgroup_size(64) fn main(@builtin(subgroup_size) size: u32) { data[2] = size; }"""


class Gpu(Backend):
    """An open adapter. Threads may share it. Work is ordered by submission."""

    runs_wgsl, evaluates_arrays = True, False

    def __init__(self, device: Device) -> None:
        self.device, self.on_cpu = device, device.kind == "software"
        self.queue = Queue(adapters.opened(device._adapter, device.limits, device.features), spins=not self.on_cpu)
        self.most_effort = adapters.most_effort(device._adapter)
        self.uploaded_bytes = self.downloaded_bytes = 0
        self._lock = threading.RLock()
        self._pool = Pool(
            self.queue.create_buffer, self._forget_bind_groups, min(2 * device.limits.binding_bytes, share_of_memory(8))
        )
        self._backlog = Backlog(self.queue.submit, self._lock, self.most_effort)
        self._layouts: dict[str, Any] = {}
        self._linked: WeakKeyDictionary[Schedule, Linked] = WeakKeyDictionary()
        self.cuts_loops = self._probe(_LOOP_PROBE, 70_000) != 70_000

    @property
    def lost(self) -> bool:  # type: ignore[override]  # the reference's never changes
        return self.queue.lost

    @property
    def allocated_bytes(self) -> int:
        return self._pool.allocated_bytes

    @cached_property
    def subgroup_size(self) -> int | None:
        return self._probe(_SUBGROUP_PROBE, 0) if "subgroup" in self.device.features else None

    def allocate(self, dtype: DType, length: int) -> Memory:
        with self._own_lock():
            return self._take(dtype.size * length)

    def upload(self, array: NDArray[Any], copy: bool = False) -> Memory:
        array = array.astype(_stored_as(array.dtype), copy=False)
        with self._own_lock():
            self.write(memory := self._take(array.nbytes), array)
        return memory

    def write(self, memory: Memory, array: NDArray[Any], first: int = 0) -> None:
        array = np.ascontiguousarray(array, _stored_as(array.dtype))
        with self._own_lock():
            self._backlog.flush()
            self.queue.write(memory.handle, first * array.itemsize, array.reshape(-1).view(np.uint8))
            self.uploaded_bytes += array.nbytes

    def download(self, memory: Memory, dtype: DTypeLike, length: int, after: Sequence[Command] = ()) -> NDArray[Any]:
        result = np.empty(length, _stored_as(np.dtype(dtype)))
        with self._own_lock():
            self._backlog.flush(drained=True)
            self.queue.read(memory.handle, result.view(np.uint8), after)
            self.downloaded_bytes += result.nbytes
        return result.astype(dtype, copy=False)

    def wait(self) -> None:
        with self._own_lock():
            self._backlog.flush(drained=True)
            self.queue.wait()

    def run(self, schedule: Schedule, given: Sequence[Memory], stopwatch: Stopwatch | None = None) -> Run:
        lock = self._own_lock()
        if (linked := self._linked.get(schedule)) is None:
            linked = link(schedule, self, self._pipelines)
            with lock:
                self._linked[schedule] = linked
        with lock:
            taken = [self._take(nbytes) for nbytes in linked.sizes]
            memory = [*given, *[taken[place] for place in linked.places]]
            replay = Replay(self, memory, linked.bound, stopwatch)
            replay.play(linked.steps, {})
            doubts: tuple[Doubt, ...] = (_Faults(self, memory[-1], linked.errors),) if linked.errors else ()
            if stopwatch or not linked.has_run:  # a first run is not delayed, so that its errors are its own
                replay.flush()
                linked.has_run = True
            elif replay.pending and (submission := self._backlog.add(replay.pending, replay.effort)):
                doubts += (submission,)
        return Run([memory[number] for number in schedule.kept], doubts, replay.watched)

    def submit(self, commands: Sequence[Command], stopwatch: Stopwatch | None = None) -> None:
        """Submit at once, and wait only if they are timed. The caller holds the lock."""
        self._backlog.flush()
        if stopwatch is None:
            self.queue.submit(commands)
            return
        by_name = (list(alike) for _, alike in itertools.groupby(commands, operator.attrgetter("name")))
        spans = list(by_name) if stopwatch.by_name else [list(commands)]
        if has_timestamps(self.device):
            parts = (spans[first : first + MOST_SPANS] for first in range(0, len(spans), MOST_SPANS))
            times = [ms for part in parts for ms in self.queue.timestamps(part)]
            stopwatch.laps += [Lap(span[0].name, ms, len(span)) for span, ms in zip(spans, times, strict=True)]
            return
        self.wait()
        for span in spans:
            with stopwatch.on_host(span[0].name, len(span)):
                self.queue.wait(after=span)

    def warm_up(self, run: Callable[[], object]) -> None:
        """Keep a GPU busy until its clock is up. Copies fill the gaps that a short `run` leaves."""
        run()
        if self.on_cpu:
            return
        ends = [self.allocate(U32, _BALLAST_BYTES // U32.size) for _ in range(2)]
        ballast = Schedule(("from", "to"), (Repeat((Copy("warm up", (0, 1)),), ir.u32(128)),))
        deadline = time.perf_counter() + WARM_UP_SECONDS
        while time.perf_counter() < deadline:
            self.run(ballast, ends)
            run()
            self.wait()

    def free_idle_memory(self) -> None:
        """Give back the idle buffers, and forget the linked schedules."""
        with self._own_lock():
            self._linked.clear()
            self._pool.trim(0)
            self.wait()

    def close(self) -> None:
        """Let go of a device that is lost."""
        self._backlog.close()

    def pipeline(self, shader: Shader, immediates: int = 0) -> Pipeline:
        """Compile a shader that takes so many u32 immediates, or reuse it. Shaders can compile side by side."""
        return PIPELINES.get((self, shader, immediates), lambda: self._compile(shader, immediates))

    def bind_group(self, layout: Any, buffers: list[Memory]) -> Any:
        key = layout, *[buffer.key for buffer in buffers]
        return _BIND_GROUPS.get(key, lambda: self._create_bind_group(layout, buffers))

    def _create_bind_group(self, layout: Any, buffers: list[Memory]) -> Any:
        entries = [
            {"binding": slot, "resource": {"buffer": buffer.handle, "offset": 0, "size": buffer.nbytes}}
            for slot, buffer in enumerate(buffers)
        ]
        try:
            return self.queue.handle.create_bind_group(layout=layout, entries=entries)
        except wgpu.GPUError as error:
            raise self.queue.failure("run", error) from error

    def _pipelines(self, shaders: list[tuple[Shader, int]]) -> list[Pipeline]:
        if sum((self, *each) not in PIPELINES for each in shaders) < 2:
            return [self.pipeline(*each) for each in shaders]
        with ThreadPoolExecutor(_COMPILING_THREADS) as pool:
            return side_by_side(pool, lambda each: self.pipeline(*each), shaders)

    def _own_lock(self) -> threading.RLock:
        require_unforked()
        return self._lock

    def _take(self, nbytes: int) -> Memory:
        if nbytes > self.device.limits.binding_bytes:
            raise LimitError(
                f"A buffer of {nbytes:,} bytes is past this device's limit of {self.device.limits.binding_bytes:,}.",
                'Split the work, or use device="reference".',
            )
        try:
            return self._pool.take(nbytes)
        except DeviceMemoryError:
            empty_caches()
            self.free_idle_memory()
            return self._pool.take(nbytes)

    def _compile(self, shader: Shader, immediates: int) -> Pipeline:
        handle, types = self.queue.handle, {"r": "read-only-storage", "w": "storage"}
        try:
            if shader.access not in self._layouts:
                entries = [
                    {"binding": slot, "visibility": wgpu.ShaderStage.COMPUTE, "buffer": {"type": types[letter]}}
                    for slot, letter in enumerate(shader.access)
                ]
                self._layouts[shader.access] = handle.create_bind_group_layout(entries=entries)
            layout = self._layouts[shader.access]
            pipeline = handle.create_compute_pipeline(
                layout=handle.create_pipeline_layout(bind_group_layouts=[layout], immediate_size=4 * immediates),
                compute={"module": self.queue.shader_module(shader.text, shader.proved), "entry_point": "main"},
            )
        except wgpu.GPUError as error:
            raise self.queue.failure("compile a shader", error) from error
        return Pipeline(pipeline, layout)

    def _forget_bind_groups(self, serials: set[int]) -> None:
        """Drop the bind groups that would keep these buffers alive."""
        self._backlog.flush()
        _BIND_GROUPS.discard(lambda key: not serials.isdisjoint(key[1:]))
        for linked in list(self._linked.values()):
            linked.bound.clear()

    def _probe(self, text: str, argument: int) -> int:
        data = self.upload(np.array([argument, 0, 0], np.uint32))
        self.run(Schedule(("data",), (Dispatch("probe", Shader(text, "w"), (1, 1, 1), (0,)),)), [data])
        if not (answer := int(self.download(data, np.uint32, 3)[2])):  # neither probe can give 0
            raise dropped_dispatch(self.device)
        return answer


class _Faults:
    """The words in which the kernels of one run report trouble."""

    def __init__(self, gpu: Gpu, words: Memory, errors: list[list[VyrelabError]]) -> None:
        self._gpu, self._words, self._errors = gpu, words, errors
        self._found: list[VyrelabError] | None = None

    @property
    def known_clean(self) -> bool:
        return self._found == []

    def check(self) -> None:
        if self._found is None:
            codes = self._gpu.download(self._words, np.uint32, len(self._errors))
            self._found = [errors[code - 1] for errors, code in zip(self._errors, codes, strict=True) if code]
        for error in self._found:
            raise type(error)(error.cause, error.fix)


def _stored_as(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return BY_NUMPY_TYPE[dtype].storage.numpy if dtype in BY_NUMPY_TYPE else dtype
