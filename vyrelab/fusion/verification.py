"""Checking a plan against its graph run one node at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vyrelab.forms import Shown
from vyrelab.fusion.arguments import NamedArrays
from vyrelab.fusion.grouping import Grouping
from vyrelab.fusion.merged_group import MergedGroup
from vyrelab.fusion.runner import Runner, known_shape, unfused
from vyrelab.ir.dataflow import Value
from vyrelab.ir.syntax import SUBGROUP
from vyrelab.ir.walk import holds
from vyrelab.runtime.backend import Backend
from vyrelab.runtime.devices import Device
from vyrelab.runtime.interpreter import SUBGROUP_SIZE
from vyrelab.runtime.races import Race
from vyrelab.runtime.reference import Reference

if TYPE_CHECKING:
    import pandas as pd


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
class Verification(Shown):
    """The outcome of `Plan.verify`: true if every output agrees and the interpreter met no race.

    Integers must be equal. Floats may differ by `rtol` of the value and by `atol`, which grows with the median
    size of an output above 1: a sum that cancels to nearly zero keeps the rounding of its terms.
    """

    device: Device
    outputs: tuple[Comparison, ...]
    races: tuple[Race, ...]

    @property
    def ok(self) -> bool:
        """Whether there was no race, and no wrong output."""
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


def verify(grouping: Grouping, backend: Backend, arguments: NamedArrays, rtol: float, atol: float) -> Verification:
    """Compare the groups' results on `backend` with those of the nodes, one at a time, on the reference.

    A race seldom shows on hardware, so merged programs also go through the interpreter, whatever the device.
    """
    graph, merged = grouping.graph, [group for group in grouping.groups if isinstance(group._inner, MergedGroup)]
    uses_subgroups = any(holds(group.program.body, SUBGROUP) for group in merged)
    races: list[Race] = []
    judge = Reference((uses_subgroups and backend.subgroup_size) or SUBGROUP_SIZE, races.append)
    expected = unfused(graph).start(judge, arguments)
    invocations = sum(math.prod(group.grid) * math.prod(group.program.workgroup_size) for group in merged)
    if backend.evaluates_arrays:  # it would not run the kernels at all
        races.clear()
        actual = Runner(graph, grouping.groups).start(judge, arguments, lowered=True)
    else:
        if 0 < invocations <= MOST_INTERPRETED:
            races.clear()
            Runner(graph, grouping.groups).start(judge, arguments)
        actual = grouping._runner.start(backend, arguments)
    produced = [value for value in graph.values if value.name in expected and value.name in graph.flow.producers]
    outputs = (compared(value, expected[value.name], actual[value.name], rtol, atol) for value in produced)
    return Verification(backend.device, tuple(outputs), tuple(races))


def compared(value: Value, right: ArrayLike, found: ArrayLike, rtol: float, atol: float) -> Comparison:
    name, shape, expected, actual = value.name, known_shape(value), np.asarray(right).ravel(), np.asarray(found).ravel()
    with np.errstate(all="ignore"):
        if expected.dtype.kind == "f":
            sizes = np.abs(expected[:: max(1, expected.size >> 16)])
            typical = float(np.median(finite)) if (finite := sizes[np.isfinite(sizes)]).size else 0.0
            if expected.dtype == np.float16:  # one rounding of a float32 may go either way
                rtol, atol = (max(each, 2 * float(np.finfo(np.float16).eps)) for each in (rtol, atol))
            wrong = ~np.isclose(actual, expected, rtol, atol * max(1.0, typical), equal_nan=True)
            error = np.abs(actual - expected)
        else:
            wrong, error = actual != expected, np.abs(actual.astype(np.float64) - expected)
    summary = name, int(wrong.sum()), expected.size, float(np.fmax.reduce(error, initial=0))
    if not wrong.any():
        return Comparison(*summary)
    first = int(wrong.argmax())
    return Comparison(
        *summary, tuple(map(int, np.unravel_index(first, shape))), expected[first].item(), actual[first].item()
    )
