"""Checking a plan against its graph run one node at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyrelab.fusion.execution import Arguments, unfused
from vyrelab.ir.program import SUBGROUP
from vyrelab.ir.walk import holds
from vyrelab.render import shown_as
from vyrelab.runtime.devices import Device
from vyrelab.runtime.interpreter import SUBGROUP_SIZE
from vyrelab.runtime.races import Race

if TYPE_CHECKING:
    import pandas as pd

    from vyrelab.fusion.plan import Plan

MOST_INTERPRETED = 1 << 24  # invocations; the interpreter does a few million a second


class Comparison(NamedTuple):
    """One output. The last three describe its first wrong element, if any."""

    output: str
    wrong: int
    size: int
    max_error: float
    index: tuple[int, ...] | None = None  # type: ignore[assignment]  # hides tuple.index
    expected: Any = None
    actual: Any = None


@dataclass(frozen=True, repr=False)
class Verification:
    """True if every output agrees and the interpreter met no race.

    Integers must be equal. Floats may differ by `rtol` of the value and by `atol`, which grows with the median
    size of an output above 1: a sum that cancels to nearly zero keeps the rounding of its terms.
    """

    device: Device
    outputs: tuple[Comparison, ...]
    races: tuple[Race, ...]

    @property
    def ok(self) -> bool:
        return not self.races and not any(output.wrong for output in self.outputs)

    def __bool__(self) -> bool:
        return self.ok

    def to_frame(self) -> pd.DataFrame:
        """A row per output."""
        import pandas as pd

        return pd.DataFrame(self.outputs, columns=list(Comparison._fields))

    def __repr__(self) -> str:
        lines = [f"{'Verified' if self.ok else 'FAILED'} on {self.device}, against the unfused reference"]
        lines += [
            f"{each.output}: {each.wrong:,} of {each.size:,} wrong; at {each.index}, {each.actual} for {each.expected}"
            for each in self.outputs
            if each.wrong
        ]
        return "\n  ".join([*lines, *map(str, self.races)])

    _repr_mimebundle_ = shown_as("verification")


def verify(plan: Plan, device: Device, arguments: Arguments, rtol: float, atol: float) -> Verification:
    """A race seldom shows on hardware, so merged programs also go through the interpreter, whatever the device."""
    execution, on_host = plan._execution, device.kind == "reference"
    merged = [group for group in plan.groups if not group._footprint]
    subgroup_size = SUBGROUP_SIZE
    if not on_host and any(holds(group.program.body, SUBGROUP) for group in merged):
        subgroup_size = device._gpu.subgroup_size or SUBGROUP_SIZE
    start = execution.host_memory(arguments)
    expected, actual = dict(start), dict(start)
    races = unfused(plan.graph).run_on_host(expected, subgroup_size=subgroup_size)
    invocations = sum(math.prod(group.grid) * math.prod(group.program.workgroup_size) for group in merged)
    if on_host or 0 < invocations <= MOST_INTERPRETED:
        races = execution.run_on_host(actual, on_host, subgroup_size)
    if not on_host:
        actual = {name: np.asarray(array) for name, array in execution.run(device, arguments).items()}
    produced = [
        v for v in plan.graph.values if v.lifetime in ("output", "retained") and v.name in plan.graph._producers
    ]
    outputs = (compared(v.name, v.shape, expected[v.name], actual[v.name], rtol, atol) for v in produced)
    return Verification(device, tuple(outputs), tuple(races))


def compared(
    name: str, shape: Any, expected: NDArray[Any], actual: NDArray[Any], rtol: float, atol: float
) -> Comparison:
    expected, actual = expected.reshape(-1), actual.reshape(-1)
    with np.errstate(all="ignore"):
        if expected.dtype.kind == "f":
            sizes = np.abs(expected[:: max(1, expected.size >> 16)])
            typical = float(np.median(finite)) if (finite := sizes[np.isfinite(sizes)]).size else 0.0
            wrong = ~np.isclose(actual, expected, rtol, atol * max(1.0, typical), equal_nan=True)
            error = np.abs(actual - expected)
        else:
            wrong, error = actual != expected, np.abs(actual.astype(np.int64) - expected)
    summary = name, int(wrong.sum()), expected.size, float(np.fmax.reduce(error, initial=0))
    if not wrong.any():
        return Comparison(*summary)
    first = int(wrong.argmax())
    return Comparison(
        *summary, tuple(map(int, np.unravel_index(first, shape))), expected[first].item(), actual[first].item()
    )
