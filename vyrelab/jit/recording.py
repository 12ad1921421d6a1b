"""What one call under `jit` did: its plans, and the breaks between them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from vyrelab.forms import Shown
from vyrelab.fusion.plan import Plan
from vyrelab.ir.syntax import Source
from vyrelab.runtime.devices import Device
from vyrelab.runtime.profile import Profile
from vyrelab.wording import counted, dispatches

if TYPE_CHECKING:
    import pandas as pd

FEW_PLANS = 4  # each of which is timed for half a second


@dataclass(frozen=True)
class Break:
    """A place where Python or the host needed values. `bytes` and `ms` are totals over its `count` turns.

    `ms` is the wall time of the downloads and of the host's work, without that of the kernels before it.
    """

    code: str
    call: str
    source: Source | None
    fix: str
    count: int = 0
    bytes: int = 0
    ms: float = 0.0


@dataclass(frozen=True)
class Stretch:
    """A plan that ran `count` times, and its `inputs` the first time."""

    plan: Plan
    count: int
    inputs: tuple[Any, ...] = field(repr=False)


@dataclass(frozen=True, repr=False, eq=False)
class Recording(Shown):
    """The plans and the breaks of one call, as `record` gives them.

    `steps` has both, in the order of their first turns.
    `why_rerun` says why the function's Python runs on every call, and is None if it does not.

    >>> import numpy as np, vyrelab as vl
    >>> def halve_until_small(x):
    ...     while x.max() > 1:
    ...         x = x / 2
    ...     return x
    >>> run = vl.jit(halve_until_small).record(np.float32([3, 8]))
    >>> run.result, len(run.plans), run.dispatch_count
    (array([0.375, 1.   ], dtype=float32), 2, 4)
    >>> run.breaks[["code", "call", "count", "bytes"]]
                     code  call  count  bytes
    0  VL130_VALUE_NEEDED  bool      4      4
    """

    name: str
    device: Device
    steps: tuple[Stretch | Break, ...]
    result: Any
    why_rerun: str | None

    @property
    def plans(self) -> list[Plan]:
        """The distinct plans, in order."""
        return [step.plan for step in self.steps if isinstance(step, Stretch)]

    @property
    def dispatch_count(self) -> int:
        """Of the whole call, with each plan counted as often as it ran."""
        return sum(step.count * step.plan.dispatch_count for step in self.steps if isinstance(step, Stretch))

    @property
    def breaks(self) -> pd.DataFrame:
        """A row for each place."""
        import pandas as pd

        found = (step for step in self.steps if isinstance(step, Break))
        rows = [(b.code, b.call, str(b.source or ""), b.count, b.bytes, b.ms, b.fix) for b in found]
        return pd.DataFrame(rows, columns=["code", "call", "source", "count", "bytes", "ms", "fix"])

    def profile(self) -> Profile:
        """Time each kernel of each plan, on the inputs of its first turn, and count it as often as it ran."""
        stretches = [step for step in self.steps if isinstance(step, Stretch)]
        samples = None if len(stretches) <= FEW_PLANS else 3
        profiles = [each.plan.profile(*each.inputs, device=self.device, samples=samples) for each in stretches]
        breaks = tuple(step for step in self.steps if isinstance(step, Break))
        if len(profiles) == 1 and not breaks:
            return profiles[0]
        kernels = (
            replace(kernel.times(stretch.count), kernel=f"plan {position}: {kernel.kernel}")
            for position, (stretch, profile) in enumerate(zip(stretches, profiles, strict=True))
            for kernel in profile.kernels
        )
        return Profile(self.name, self.device, tuple(kernels), profiles[0].peak_gb_per_s if profiles else None, breaks)

    def __repr__(self) -> str:
        breaks = counted(len(self.steps) - len(self.plans), "break")
        plans = counted(len(self.plans), "plan")
        return f"<Recording of {self.name}: {plans}, {dispatches(self.dispatch_count)}, {breaks}>"
