"""Per-kernel times, as both plans and traversals report them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from vyrelab.files import PathLike, replacing
from vyrelab.forms import Shown, form_of
from vyrelab.runtime.devices import Device
from vyrelab.runtime.timing import clock_name, median_and_spread
from vyrelab.wording import counted

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class KernelTime:
    """One kernel over a whole run: each sample, like `bytes` and `work`, is the total of its `calls`."""

    kernel: str
    ops: str
    calls: int
    samples_ms: tuple[float, ...]
    bytes: int | None = None
    work: int | None = None
    source: str = ""

    @property
    def device_ms(self) -> float:
        return median_and_spread(self.samples_ms)[0]

    @property
    def spread_ms(self) -> float:
        return median_and_spread(self.samples_ms)[1]

    def times(self, runs: int) -> KernelTime:
        """The same over so many runs."""
        moved, work = (None if each is None else each * runs for each in (self.bytes, self.work))
        samples = tuple(sample * runs for sample in self.samples_ms)
        return replace(self, calls=self.calls * runs, samples_ms=samples, bytes=moved, work=work)


@dataclass(frozen=True, repr=False)
class Profile(Shown):
    """Where the time of a run went. `peak_gb_per_s` is the rate measured for a plain copy on the same device.

    `breaks` are those of a call under `jit`. Their time is the host's, and is no part of `total_ms`.
    """

    title: str
    device: Device
    kernels: tuple[KernelTime, ...]
    peak_gb_per_s: float | None = None
    breaks: tuple[Any, ...] = ()

    @property
    def clock(self) -> str:
        """What measured the times, in words."""
        return clock_name(self.device)

    @property
    def total_ms(self) -> float:
        return sum(kernel.device_ms for kernel in self.kernels)

    def to_frame(self) -> pd.DataFrame:
        """A row per kernel. `device_ms` is the median, and `spread_ms` the interquartile range."""
        import pandas as pd

        rows = [
            (k.kernel, k.ops, k.calls, k.device_ms, k.spread_ms, k.bytes, k.source, self.device.name)
            for k in self.kernels
        ]
        frame = pd.DataFrame(
            rows, columns=["kernel", "ops", "calls", "device_ms", "spread_ms", "bytes", "source", "device"]
        )
        frame.insert(5, "share", frame.device_ms / frame.device_ms.sum())
        frame.insert(7, "gb_per_s", frame.bytes.astype(float) / frame.device_ms.where(frame.device_ms > 0) / 1e6)
        frame.insert(8, "bandwidth_share", frame.gb_per_s / (self.peak_gb_per_s or float("nan")))
        return frame

    def save_chrome_trace(self, path: PathLike) -> None:
        """Write the median times, end to end, as JSON that Perfetto opens."""
        with replacing(path) as file:
            file.write(form_of(self, "chrome_trace").encode())

    def __repr__(self) -> str:
        kernels = counted(len(self.kernels), "kernel")
        return f"<Profile of {self.title}: {kernels}, {self.total_ms:.3g} ms on {self.device}>"
