"""Vary the size, the workgroup size and the rules, and compare runs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import ipywidgets as w
import pandas as pd
import traitlets

from vyrelab import workloads
from vyrelab.comparison import PlanSetting
from vyrelab.errors import InputError, InputTypeError
from vyrelab.frontend.numpy.trace import function_name
from vyrelab.fusion.plan import Plan, plan_fusion
from vyrelab.ir.graph import ProgramGraph
from vyrelab.jit import jit
from vyrelab.jit.calls import rehearsed
from vyrelab.jit.recording import Stretch
from vyrelab.render.views import html
from vyrelab.runtime.devices import DeviceLike
from vyrelab.runtime.profile import Profile
from vyrelab.widgets import run_views, views
from vyrelab.widgets.panel import RULES, Panel, Setting, control, row, rule_sets, taken_apart
from vyrelab.wording import counted

SIZES = tuple(1 << power for power in range(16, 28, 2))
WORKGROUP_SIZES = (64, 128, 256)


@dataclass(frozen=True, eq=False)
class Measurement:
    """One measurement, and the settings that it was made with. `counts` are how often each of the `plans` ran."""

    size: int
    workgroup_size: int
    rules: str
    plans: tuple[Plan, ...]
    counts: tuple[int, ...]
    profile: Profile

    @property
    def plan(self) -> Plan | None:
        """The first plan, which is the only one of a function with no break."""
        return self.plans[0] if self.plans else None

    def _summary(self) -> dict[str, Any]:
        settings = {"size": self.size, "workgroup_size": self.workgroup_size, "rules": self.rules}
        ran, profile = list(zip(self.plans, self.counts, strict=True)), self.profile
        cost = {"dispatches": sum(n * p.dispatch_count for p, n in ran), "bytes": sum(n * p.bytes for p, n in ran)}
        times = {"measured_ms": profile.total_ms, "spread_ms": sum(kernel.spread_ms for kernel in profile.kernels)}
        host = {"host_ms": sum(each.ms for each in profile.breaks)} if profile.breaks else {}
        return {**settings, **cost, **times, **host, "device": str(profile.device)}


class Profiler(Panel):
    """Time a function at several sizes, workgroup sizes and rules. Nothing runs until `run` or `sweep`.

    `inputs` takes one of `sizes` and gives the argument, or a tuple of them; one of `vl.workloads` needs none.
    `rules` are the rule sets on offer, as `compare` takes them. `options` are those of `jit`, or else the function's.
    Each run calls the function once, and times all its plans and its breaks.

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
        rules: Iterable[PlanSetting] | Mapping[str, PlanSetting] = RULES,
        device: DeviceLike = None,
        **options: Any,
    ) -> None:
        super().__init__()
        fn, self._keywords, self._settings, self._options = taken_apart(fn, device, options)
        if inputs is None and fn in (*workloads.ALL, *workloads.MORE):
            inputs = partial(workloads.inputs, fn)
        if not callable(inputs):
            raise InputTypeError(
                f"The profiler needs a function that makes the arguments of {function_name(fn)} at each size.",
                "Write Profiler(fn, lambda size: np.ones(size, np.float32)).",
            )
        if not isinstance(sizes, Iterable) or not (sizes := list(sizes)) or not all(map(_is_size, sizes)):
            raise InputError(f"Expected a list of positive whole sizes, got {sizes!r}.", "Write sizes=[2**16, 2**20].")
        self._fn, self._inputs, self._rule_sets = fn, inputs, rule_sets(rules, self._options.pop("rules", None))
        self._sizes = sorted(set(map(int, sizes)))
        threads = self._options.pop("workgroup_size", 256)

        self._size = control(w.Dropdown, "Size", options=[(f"{size:,}", int(size)) for size in sizes])
        self._workgroup_size = control(
            w.Dropdown, "Workgroup size", options=sorted({*WORKGROUP_SIZES, threads}), value=threads
        )
        self._rules = control(w.Dropdown, "Rules", options=list(self._rule_sets))
        self._pin, self._unpin = self._button("Pin", self.pin), self._button("Unpin", self.unpin)
        settings = self._size, self._workgroup_size, self._rules
        run, sweep = self._button("Run", self.run, button_style="primary"), self._button("Sweep sizes", self.sweep)
        self._prompt, self._plot, self._comparison, self._kernels = map(
            self._view, ("prompt", "plot", "runs", "profile")
        )
        controls = row(*settings, row(run, sweep, self._pin, self._unpin))
        self.children = [controls, self._status(self._prompt), self._plot, self._comparison, self._kernels]
        self._show()
        self._on_change(self._show_prompt, *settings)

    @property
    def latest(self) -> Measurement | None:
        """The last of `runs`, or None."""
        return self.runs[-1] if self.runs else None

    def run(self) -> None:
        """Make the arguments, plan and measure, with the settings as they stand."""
        self._act(self._measure)

    def sweep(self) -> None:
        """Run at every size, from the smallest. A failure ends the sweep, and keeps the runs before it."""
        self._act(self._measure_each)

    def pin(self) -> None:
        """Compare other runs with the latest."""
        self._act(partial(self._set_pinned, self.latest))

    def unpin(self) -> None:
        """Stop comparing."""
        self._act(partial(self._set_pinned, None))

    def to_frame(self) -> pd.DataFrame:
        """A row per run. `measured_ms` and `spread_ms` add up the kernels' medians and interquartile ranges.

        A function with breaks also has `host_ms`, their wall time.
        """
        return pd.DataFrame([run._summary() for run in self.runs])

    def _measure_each(self) -> None:
        try:
            for k, size in enumerate(self._sizes, 1):
                self.size = size
                progress = f"Measuring size {size:,}, {k} of {len(self._sizes)}. Interrupt the kernel to stop."
                self._prompt.value = views.hint(progress)
                self._measure()
        finally:
            self._show_prompt()

    def _measure(self) -> None:
        arguments = self._inputs(self.size)
        arguments = arguments if isinstance(arguments, tuple) else (arguments,)
        options = {**self._options, **self._rule_sets[self.rules], "workgroup_size": self.workgroup_size}
        if isinstance(self._fn, ProgramGraph):
            plan = plan_fusion(self._fn, **options)
            steps, profile = [Stretch(plan, 1, ())], plan.profile(*arguments, device=self._settings["device"])
        else:
            recording = rehearsed(jit(self._fn, **self._settings, **options), *arguments, **self._keywords)
            steps, profile = [step for step in recording.steps if isinstance(step, Stretch)], recording.profile()
        plans, counts = tuple(step.plan for step in steps), tuple(step.count for step in steps)
        run = Measurement(self.size, self.workgroup_size, self.rules, plans, counts, profile)
        self.set_trait("runs", (*self.runs, run))
        self._show()

    def _set_pinned(self, run: Measurement | None) -> None:
        self.set_trait("pinned", run)
        self._show()

    def _show(self) -> None:
        latest, rows = self.latest, [run._summary() for run in self.runs]
        pinned = next((each for each, run in zip(rows, self.runs, strict=True) if run is self.pinned), None)
        self._plot.value = run_views.plot(rows, pinned, self._sizes)
        self._comparison.value = run_views.runs(rows, pinned)
        self._kernels.value = html(latest.profile) if latest else ""
        self._pin.disabled, self._unpin.disabled = latest is self.pinned, self.pinned is None
        self._show_prompt()

    def _show_prompt(self) -> None:
        settings = self.size, self.workgroup_size, self.rules
        count = sum(settings == (run.size, run.workgroup_size, run.rules) for run in self.runs)
        waiting = "Press Run to measure these settings, or Sweep sizes to measure them at every size."
        self._prompt.value = views.hint(f"These settings have had {counted(count, 'run')}." if count else waiting)

    def __repr__(self) -> str:
        settings = f"size={self.size}, workgroup_size={self.workgroup_size}, rules={self.rules!r}"
        return f"<Profiler of {function_name(self._fn)}: {settings}>"


def _is_size(size: Any) -> bool:
    return hasattr(size, "__index__") and size > 0
