"""Plots for a paper. Each draws on `ax=`, or on a new figure, and returns the Axes.

Series differ in hatching or marker as well as colour, and every time is labelled with where it was taken.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from vyrelab.errors import InputError, InputTypeError, UnknownNameError
from vyrelab.fusion.cost import Roofline
from vyrelab.render.palette import AMBER, BLUE, GREEN, GREY, PURPLE, RED
from vyrelab.runtime.profile import Profile
from vyrelab.traversal.results import BfsResult
from vyrelab.wording import figure, time_name, visible

_COLOURS = BLUE, RED, GREEN, PURPLE, AMBER, GREY
_HATCHES = "", "////", "....", "\\\\\\\\", "xxxx"
_MARKERS = "os^Dv"
_STRATEGIES = ("push", "pull", "narrow")  # these keep their looks from plot to plot
_MOST_BARS, _MOST_LEVEL_BARS, _MOST_NAMED_POINTS = 20, 100, 8


def kernel_times(profile: Profile, *, ax: Axes | None = None) -> Axes:
    """The median time of each kernel, with its quartiles. Past 20 kernels, the shortest share a bar.

    >>> import numpy as np, vyrelab as vl
    >>> profile = vl.jit(np.exp, device="reference").profile(np.ones(64, np.float32))
    >>> vl.plots.kernel_times(profile).get_xlabel()
    'CPU time (ms) on reference (NumPy, on the CPU)'
    """
    _require(profile, Profile, "plan.profile(...) or result.profile()")
    quartiles = np.array([np.percentile(k.samples_ms, [25, 50, 75]) for k in profile.kernels]).reshape(-1, 3)
    names = [_text(kernel.kernel) for kernel in profile.kernels]
    if len(names) > _MOST_BARS:
        order = np.argsort(-quartiles[:, 1], kind="stable")
        kept, rest = np.sort(order[: _MOST_BARS - 1]), order[_MOST_BARS - 1 :]
        names = [*(names[k] for k in kept), f"{len(rest):,} others"]
        quartiles = np.vstack([quartiles[kept], np.full(3, quartiles[rest, 1].sum())])
    low, median, high = quartiles.T
    ax = _axes(ax, height=1.2 + 0.28 * len(names), grid="x")
    bars = ax.barh(range(len(names)), median, 0.65, xerr=(median - low, high - median), color=BLUE, capsize=2)
    ax.bar_label(bars, [figure(ms) for ms in median], padding=3, fontsize="small")
    ax.set_yticks(range(len(names)), names)
    ax.margins(x=0.15)
    ax.yaxis.set_inverted(True)
    ax.set(title=_text(profile.title), xlabel=f"{time_name(profile.device)} (ms) on {_text(profile.device, 80)}")
    return ax


def speedups(table: pd.DataFrame, baseline: str | None = None, *, ax: Axes | None = None) -> Axes:
    """From `compare`'s table: how many times faster each rule set is than `baseline`, by default the first.

    >>> import vyrelab as vl
    >>> vl.plots.speedups(vl.compare([vl.workloads.softmax], measure=False)).get_xlabel()
    'speed-up over none (predicted time)'
    """
    times, basis, place = _times(table)
    baseline = times.columns[0] if baseline is None else baseline
    if baseline not in times.columns:
        raise UnknownNameError(f"The table has no rules {baseline!r}.", f"Use one of: {', '.join(times.columns)}.")
    gains = times.drop(columns=baseline).rdiv(times[baseline], axis=0)
    if gains.empty:
        raise InputError(f"The table has only the rules {baseline!r}.", "Compare at least two rule sets.")
    ax = _axes(ax, height=1.4 + 0.22 * len(gains) * (gains.shape[1] + 0.5), grid="x")
    thickness, series = 0.8 / gains.shape[1], []
    for k, rules in enumerate(gains):
        series.append(ax.barh(np.arange(len(gains)) + (k + 0.5) * thickness - 0.4, gains[rules], thickness, **_fill(k)))
        ax.bar_label(series[-1], [figure(gain) for gain in gains[rules]], padding=3, fontsize="small")
    several_sizes = gains.index.get_level_values("workload").has_duplicates
    names = [f"{_text(name)} ({size:,})" if several_sizes else _text(name) for name, size in gains.index]
    ax.set_yticks(range(len(gains)), names)
    ax.axvline(1, color=GREY, linestyle="--", linewidth=1, zorder=0.9)
    ax.margins(x=0.12)
    ax.yaxis.set_inverted(True)
    ax.set(title=place, xlabel=f"speed-up over {_text(baseline)} ({basis})")
    _legend(ax, series, gains.columns)
    return ax


def sweep(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """From `compare(..., size=[...])`: time against size, with a line for each workload and rule set.

    >>> import vyrelab as vl
    >>> table = vl.compare([vl.workloads.chain], size=[2**10, 2**16, 2**22], measure=False)
    >>> len(vl.plots.sweep(table).lines)
    3
    """
    times, basis, place = _times(table)
    ax, workloads, names, lines = _axes(ax), times.index.unique("workload"), [], []
    for w, workload in enumerate(workloads):
        for r, rules in enumerate(times.columns):
            points = times.loc[workload][rules].dropna().sort_index()
            colour = _COLOURS[(w if len(workloads) > 1 else r) % len(_COLOURS)]
            style = ("-", "--", ":", "-.")[w % 4]
            lines += ax.plot(points.index, points, color=colour, marker=_MARKERS[r % 5], markersize=4, linestyle=style)
            names.append(f"{workload}, {rules}" if len(workloads) > 1 else rules)
    subject = _text(workloads[0]) if len(workloads) == 1 else ""
    ax.set(xscale="log", yscale="log", xlabel="elements in the largest input", ylabel=f"{basis} (ms)")
    ax.set_title("\n".join(filter(None, (subject, place))))
    _legend(ax, lines, names)
    return ax


def roofline(
    profiles: Profile | Iterable[Profile] | dict[str, Profile], model: Roofline | None = None, *, ax: Axes | None = None
) -> Axes:
    """Each kernel's rate of work against its work per byte, under the roof that memory sets.

    The roof is the device's measured copy rate. A `model`, such as `Roofline.calibrate()`, replaces it and adds the
    limit of arithmetic. Work and bytes are the planner's estimates. A dict of profiles names them in the legend.

    >>> import numpy as np, vyrelab as vl
    >>> profile = vl.jit(np.exp, device="reference").profile(np.ones(64, np.float32))
    >>> vl.plots.roofline(profile).get_xlabel()
    'estimated instructions per byte'
    """
    if isinstance(profiles, dict):
        names, found = list(profiles), list(profiles.values())
    else:
        found = list(profiles) if isinstance(profiles, Iterable) else [profiles]
        names = [getattr(each, "title", "") for each in found]
    for each in found:
        _require(each, Profile, "plan.profile(...)")
    points = [_rates(each) for each in found]
    if not any(points):
        raise InputError("No kernel here has an estimate of its work and bytes.", "Pass the profile of a fusion plan.")
    if len({each.device for each in found}) > 1:
        raise InputError("The profiles come from several devices, and a roof belongs to one.", "Plot each apart.")
    ax, handles = _axes(ax), list[Any]()
    for k, kernels in enumerate(points):
        x, y = np.reshape(list(kernels.values()), (-1, 2)).T
        handles.append(ax.scatter(x, y, color=_COLOURS[k % len(_COLOURS)], marker=_MARKERS[k % 5], zorder=3))
    named = sorted((item for kernels in points for item in kernels.items()), key=lambda item: item[1][::-1])
    if len(named) <= _MOST_NAMED_POINTS:  # kernels crowd together, so their names stand in a column, under the roof
        leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "relpos": (0, 0.5)}
        for k, (name, point) in enumerate(named):
            place = 0.72, 0.05 + 0.065 * k
            ax.annotate(_text(name, 24), point, place, textcoords="axes fraction", fontsize="small", arrowprops=leader)
    intensities = [point[0] for _, point in named]
    ridge = [model.giga_ops_per_s / model.gb_per_s] if model else []
    x = np.array([min(intensities + ridge) / 3, *ridge, max(intensities + ridge) * 10])
    if rate := model.gb_per_s if model else found[0].peak_gb_per_s:
        handles += ax.plot(x, np.minimum(x * rate, model.giga_ops_per_s if model else np.inf), color=GREY)
        names.append(f"{'model' if model else 'copy'}, {figure(rate)} GB/s")
    ax.set(xscale="log", yscale="log", title=_text(found[0].device, 80), xlabel="estimated instructions per byte")
    ax.set_ylabel(f"$10^9$ instructions / s of {time_name(found[0].device)}")
    _legend(ax, handles, names)
    return ax


def frontier(result: BfsResult, *, ax: Axes | None = None) -> Axes:
    """The nodes at each level of a search, marked by the strategy that expanded them.

    >>> import vyrelab as vl
    >>> ax = vl.plots.frontier(vl.bfs(vl.CsrGraph.from_edges([0, 0, 1], [1, 2, 3]), 0))
    >>> [int(bar.get_height()) for bar in ax.patches]
    [1, 2, 1]
    """
    _require(result, BfsResult, "vl.bfs(...)")
    levels = result.per_level().fillna({"strategy": "not expanded"})
    ax, used = _axes(ax, grid="y"), list(levels.strategy.unique())
    looks, series = list(dict.fromkeys([*_STRATEGIES, *used])), list[Any]()
    for strategy in used:
        part, k = levels[levels.strategy == strategy], looks.index(strategy)
        if len(levels) <= _MOST_LEVEL_BARS:
            series.append(ax.bar(part.index, part.frontier, **_fill(k)))
        else:
            series += ax.plot(
                part.index, part.frontier, _MARKERS[k % 5], markersize=2, color=_COLOURS[k % len(_COLOURS)]
            )
    if levels.frontier.max() >= 100:
        ax.set_yscale("log")
        ax.set_ylim(bottom=0.6)
        ax.yaxis.set_major_formatter(FuncFormatter(lambda count, _: f"{count:,.0f}"))
    else:
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="level", ylabel="nodes in the frontier")
    _legend(ax, series, used)
    return ax


def _require(given: object, kind: type, maker: str) -> None:
    if not isinstance(given, kind):
        raise InputTypeError(f"Expected a {kind.__name__}, got {type(given).__name__}.", f"Make one with {maker}.")


def _times(table: pd.DataFrame) -> tuple[pd.DataFrame, str, str]:
    """Times by workload and size, with a column for each rule set; what they are; and where they were taken."""
    _require(table, pd.DataFrame, "vl.compare(...)")
    keys = ["workload", "size", "rules"]
    if missing := [name for name in (*keys, "predicted_ms", "measured_ms", "device") if name not in table]:
        raise InputError(f"The table has no column {missing[0]!r}.", "Pass rows of what vl.compare returns.")
    places = table.device.dropna().unique()
    if table.empty or len(places) > 1 or table.duplicated(keys).any():
        cause = "The table is empty." if table.empty else "The table mixes several runs or devices."
        raise InputError(cause, "Pass one row for each workload, size and rule set, all from one device.")
    column = "measured_ms" if len(places) else "predicted_ms"
    times = table.pivot_table(column, keys[:2], "rules", sort=False)
    return (times, time_name(places[0]), _text(places[0], 80)) if len(places) else (times, "predicted time", "")


def _rates(profile: Profile) -> dict[str, tuple[float, float]]:
    """Work per byte and work per nanosecond, for each kernel that has estimates."""
    timed = (k for k in profile.kernels if k.device_ms)
    return {k.kernel: (k.work / k.bytes, k.work / k.device_ms / 1e6) for k in timed if k.work and k.bytes}


def _text(name: object, width: int = 40) -> str:
    """A name as a label. Matplotlib would read what stands between two dollar signs as a formula."""
    return visible(name, width).replace("$", r"\$")


def _fill(k: int) -> dict[str, Any]:
    return {"color": _COLOURS[k % len(_COLOURS)], "hatch": _HATCHES[k % len(_HATCHES)], "edgecolor": "white"}


def _axes(ax: Axes | None, height: float = 3.4, grid: Any = "both") -> Axes:
    ax = plt.subplots(figsize=(6.4, height), layout="constrained")[1] if ax is None else ax
    _require(ax, Axes, "matplotlib.pyplot.subplots()")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=GREY, alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    return ax


def _legend(ax: Axes, handles: Sequence[Any], names: Iterable[object]) -> None:
    ax.legend(handles, [_text(name) for name in names], frameon=False, fontsize="small")
