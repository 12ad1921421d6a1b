"""Cost models: from a group to its expected time."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

from vyrelab.errors import InputError
from vyrelab.fusion.calibration import measured_rates
from vyrelab.fusion.groups import Group
from vyrelab.runtime import devices
from vyrelab.runtime.devices import DeviceLike

# Any function will do: it reads `group.bytes`, `.work`, `.dispatch_count` or `.nodes`, and returns milliseconds.
CostModel = Callable[[Group], float]


@dataclass(frozen=True)
class Roofline:
    """The default cost model: a kernel waits for memory or for arithmetic, whichever is slower, and for its dispatches.

    The default rates are those of a mid-range GPU, so that a plan is the same everywhere.

    >>> import numpy as np, vyrelab as vl
    >>> graph = vl.trace(np.negative, np.ones(1_000_000, np.float32))
    >>> vl.plan_fusion(graph, cost=vl.Roofline(gb_per_s=8, dispatch_ms=0.5)).predicted_ms
    1.5
    """

    gb_per_s: float = 1000.0
    giga_ops_per_s: float = 15000.0
    dispatch_ms: float = 0.005

    def __post_init__(self) -> None:
        numeric = all(isinstance(rate, Real) for rate in vars(self).values())
        if not (numeric and self.gb_per_s > 0 and self.giga_ops_per_s > 0 and self.dispatch_ms >= 0):
            raise InputError(f"{self} has a rate that is not positive.", "Use positive rates, or Roofline.calibrate().")

    def __call__(self, group: Group) -> float:
        return self._ms(group.bytes, group.work, group.dispatch_count)

    def _ms(self, nbytes: int, work: int, dispatch_count: int) -> float:
        return max(nbytes / self.gb_per_s, work / self.giga_ops_per_s) / 1e6 + dispatch_count * self.dispatch_ms

    @staticmethod
    def calibrate(device: DeviceLike = None) -> Roofline:
        """Measure the three rates on a device. It takes about a second, once."""
        return Roofline(*measured_rates(devices.device(device)))


def checked(cost: CostModel) -> CostModel:
    """`cost`, raising if it gives anything but a number."""

    def milliseconds(group: Group) -> float:
        value = cost(group)
        if not isinstance(value, Real) or math.isnan(value):
            raise InputError(f"The cost model gave {value!r} for {group.name}.", "Return a number of milliseconds.")
        return float(value)

    return cost if isinstance(cost, Roofline) else milliseconds
