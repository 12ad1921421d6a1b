"""What both back ends offer: memory, and running or timing a schedule."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from numpy.typing import DTypeLike, NDArray

from vyrelab.errors import DeviceError
from vyrelab.ir.types import DType
from vyrelab.runtime.devices import Device
from vyrelab.runtime.schedule import Schedule


class Doubt(Protocol):
    """Something that may yet spoil a result. It is checked when the result is read, so that a run never waits."""

    @property
    def known_clean(self) -> bool: ...

    def check(self) -> None: ...


class Run(NamedTuple):
    """What a run gives. `watched` is the buffer of the last repeat's flag, up to that flag, as the repeat left it."""

    kept: list[Any]
    doubts: tuple[Doubt, ...] = ()
    watched: Any = None


class Lap(NamedTuple):
    """The time of neighbouring steps, and how many they were."""

    name: str
    ms: float
    steps: int


@dataclass
class Stopwatch:
    """The times of the runs that it is handed to.

    With `by_name`, neighbouring steps of one name make a lap. Without, a lap is all that is submitted at once, so the
    gaps between steps count too.
    """

    by_name: bool = True
    laps: list[Lap] = field(default_factory=list)

    @property
    def total_ms(self) -> float:
        return sum(lap.ms for lap in self.laps)

    @contextmanager
    def on_host(self, name: str, steps: int = 1) -> Iterator[None]:
        """Add a lap, by the host's clock."""
        start = time.perf_counter()
        yield
        self.laps.append(Lap(name, (time.perf_counter() - start) * 1e3, steps))


class Backend(ABC):
    """An open device. Its memory is opaque: only the back end that gave it can use it."""

    device: Device
    runs_wgsl: bool  # whether a dispatch may hold a Shader
    evaluates_arrays: bool  # whether a step may be an Evaluate
    on_cpu: bool  # so that an idle invocation costs as much as a busy one, and any run is slow
    cuts_loops = False  # whether the driver silently ends a kernel's loops after 65,535 turns in all, as Mesa 22.3 does
    most_effort = 1 << 62  # the instructions in one submission, past which a driver might take the device to hang
    lost = False  # whether the device has died, and must be opened again

    @property
    @abstractmethod
    def subgroup_size(self) -> int | None: ...

    @abstractmethod
    def allocate(self, dtype: DType, length: int) -> Any:
        """Memory of unspecified content."""

    @abstractmethod
    def upload(self, array: NDArray[Any], copy: bool = False) -> Any:
        """Memory that holds the elements of `array`. Without `copy` it may be the array's own."""

    @abstractmethod
    def write(self, memory: Any, array: NDArray[Any], first: int = 0) -> None:
        """Replace the elements from `first`, after all that has been run and before the next run."""

    @abstractmethod
    def download(self, memory: Any, dtype: DTypeLike, length: int) -> NDArray[Any]:
        """A copy of the first elements, once all that has been run is done."""

    @abstractmethod
    def run(self, schedule: Schedule, given: Sequence[Any], stopwatch: Stopwatch | None = None) -> Run:
        """Run the steps on this memory. It need not wait for them, except to look at a flag or to time them."""

    @abstractmethod
    def wait(self) -> None:
        """Block until all that has been run is done."""

    def warm_up(self, run: Callable[[], object]) -> None:
        """Get ready for `run` to be timed."""
        run()


def check_all(doubts: Iterable[Doubt]) -> None:
    for doubt in doubts:
        doubt.check()


def dropped_dispatch(device: Device) -> DeviceError:
    """The error for work that a driver accepted and did not do."""
    return DeviceError(
        f"{device} skipped work that it was given, with no error of its own.",
        'Run `vyrelab check` and report what it prints. Meanwhile use another of vl.devices(), or device="reference".',
    )
