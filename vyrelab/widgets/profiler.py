"""Vary the size, the workgroup size and the rules, and compare runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import ipywidgets as w
import pandas as pd
import traitlets

from vyrelab import workloads
from vyrelab.errors import InputError, InputTypeError
from vyrelab.frontend.numpy.trace import function_name
from vyrelab.fusion.plan import Plan, plan_fusion
from vyrelab.fusion.rules import Rules
from vyrelab.render.views import html
from vyrelab.runtime.devices import DeviceLike
from vyrelab.runtime.profile import Profile
from vyrelab.widgets import views
from vyrelab.widgets.panel import RULES, Panel, Setting, control, graph_and_arrays, row, rule_sets

SIZES = tuple(1 << power for power in range(16, 28, 2))
WORKGROUP_SIZES = (64, 128, 256)


@dataclass(frozen=True, eq=False)
class Measurement:
    """One measurement, and the settings that it was made with."""

    size: int
    workgroup_size: int
    rules: str
    plan: Plan
    profile: Profile

    def _summary(self) -> dict[str, Any]:
        settings = {"size": self.size, "workgroup_size": self.workgroup_size, "rules": self.rules}
        cost = {"dispatches": self.plan.dispatch_count, "bytes": self.plan.bytes, "measured_ms": self.profile.total_ms}
        spread = sum(kernel.spread_ms for kernel in self.profile.kernels)
        return {**settings, **cost, "spread_ms": spread, "device": str(self.profile.device)}


class Profiler(Panel):
    """Time a function at several sizes, workgroup sizes and rules. Nothing runs until `run`, or its button.

    `inputs` takes one of `sizes` and gives the argument, or a tuple of them; one of `vl.workloads` needs none.
    `rules` are the rule sets on offer: a list, or a dict to name them. `options` go to `plan_fusion`.

    >>> import vyrelab as vl
    >>> profiler = vl.widgets.Profiler(vl.workloads.softmax, sizes=[1000], device="reference")
    >>> profiler.run()
    >>> profiler.pin()
    >>> profiler.rules = "none"
    >>> profiler.run()
    >>> profiler.pinned.plan.dispatch_count, profiler.latest.plan.dispatch_count
    (1, 5)
    """

    size, workgroup_size, rules = Setting(), Setting(), Setting()
    runs = traitlets.Tuple(read_only=True)
    pinned = traitlets.Instance(Measurement, allow_none=True, read_only=True)

    def __init__(
        self,
        fn: Callable[..., Any],
        inputs: Callable[[int], Any] | None = None,
        *,
        sizes: Iterable[int] = SIZES,
        rules: Iterable[Rules] | Mapping[str, Rules] = RULES,
        device: DeviceLike = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if inputs is None and fn in workloads.ALL:
            inputs = partial(workloads.inputs, fn)
        if not callable(inputs):
            raise InputTypeError(
                f"The profiler needs a function that makes the arguments of {function_name(fn)} at each size.",
                "Write Profiler(fn, lambda size: np.ones(size, np.float32)).",
            )
        if not isinstance(sizes, Iterable) or not (sizes := list(sizes)) or not all(map(_is_size, sizes)):
            raise InputError(f"Expected a list of positive whole sizes, got {sizes!r}.", "Write sizes=[2**16, 2**20].")
        self._fn, self._inputs, self._device, self._options = fn, inputs, device, options
        self._rule_sets = rule_sets(rules)

        self._size = control(w.Dropdown, "Size", options=[(f"{size:,}", int(size)) for size in sizes])
        self._workgroup_size = control(w.Dropdown, "Workgroup size", options=WORKGROUP_SIZES, value=256)
        self._rules = control(w.Dropdown, "Rules", options=list(self._rule_sets))
        self._pin, self._unpin = self._button("Pin", self.pin), self._button("Unpin", self.unpin)
        settings = self._size, self._workgroup_size, self._rules
        self._comparison, self._kernels = self._view("runs"), self._view("profile")
        controls = row(*settings, self._button("Run", self.run, button_style="primary"), self._pin, self._unpin)
        self.children = [controls, self._message, self._comparison, self._kernels]
        self._show()
        self._on_change(self._show, *settings)

    @property
    def latest(self) -> Measurement | None:
        return self.runs[-1] if self.runs else None

    def run(self) -> None:
        """Make the arguments, plan and measure, with the settings as they stand."""
        self._act(self._measure)

    def pin(self) -> None:
        """Compare other runs with the latest."""
        self._act(partial(self._set_pinned, self.latest))

    def unpin(self) -> None:
        self._act(partial(self._set_pinned, None))

    def to_frame(self) -> pd.DataFrame:
        """A row per run. `measured_ms` and `spread_ms` add up the kernels' medians and interquartile ranges."""
        return pd.DataFrame([run._summary() for run in self.runs])

    def _measure(self) -> None:
        arguments = self._inputs(self.size)
        graph, arrays = graph_and_arrays(self._fn, arguments if isinstance(arguments, tuple) else (arguments,))
        plan = plan_fusion(graph, self._rule_sets[self.rules], workgroup_size=self.workgroup_size, **self._options)
        run = Measurement(self.size, self.workgroup_size, self.rules, plan, plan.profile(*arrays, device=self._device))
        self.set_trait("runs", (*self.runs, run))
        self._show()

    def _set_pinned(self, run: Measurement | None) -> None:
        self.set_trait("pinned", run)
        self._show()

    def _show(self) -> None:
        latest, settings = self.latest, (self.size, self.workgroup_size, self.rules)
        rows = [run._summary() for run in self.runs]
        pinned = next((each for each, run in zip(rows, self.runs, strict=True) if run is self.pinned), None)
        measured = latest is not None and settings == (latest.size, latest.workgroup_size, latest.rules)
        self._comparison.value = views.runs(rows, pinned, measured)
        self._kernels.value = html(latest.profile) if latest else ""
        self._pin.disabled, self._unpin.disabled = latest is self.pinned, self.pinned is None

    def __repr__(self) -> str:
        settings = f"size={self.size}, workgroup_size={self.workgroup_size}, rules={self.rules!r}"
        return f"<Profiler of {function_name(self._fn)}: {settings}>"


def _is_size(size: Any) -> bool:
    return hasattr(size, "__index__") and size > 0
