"""The profiler's runs, as a plot and as a table."""

import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, NullLocator

from vyrelab.render.blocks import badge, bar, card, image, join, line, muted, table, tag
from vyrelab.render.palette import AMBER, BLUE, GREEN, GREY, PINK, PURPLE, RED, TEAL
from vyrelab.widgets.views import hint
from vyrelab.wording import counted, figure, size, time_name, visible

RunRow = Mapping[str, Any]
_MOST_ROWS, _MOST_LINES, _MOST_TICKS = 12, 12, 7
_COLOURS, _MARKERS = (BLUE, RED, GREEN, AMBER, TEAL, PINK), "os^Dv"
_STYLE = {  # an image cannot see the theme, so all is of middle lightness
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"], GREY),
    "font.size": 9.5,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "vyrelab",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


def plot(made: Sequence[RunRow], pinned: RunRow | None, sizes: Sequence[int]) -> Markup:
    """Time against size, with a line for each choice of rules, workgroup size and device. Its sizes stay put."""
    lines: dict[tuple[str, int, str], list[RunRow]] = defaultdict(list)
    for run in made:
        if run["measured_ms"] > 0:
            lines[run["rules"], run["workgroup_size"], run["device"]].append(run)
    if not lines:
        return Markup()
    devices, text = _devices(made), io.StringIO()
    with matplotlib.style.context(["default", _STYLE]):
        whole = Figure(figsize=(6.6, 2.7), layout="constrained")
        ax, handles, names = whole.subplots(), [], []
        for k, ((rules, threads, device), runs) in list(enumerate(lines.items()))[-_MOST_LINES:]:
            look: dict[str, Any] = {"color": _COLOURS[k % len(_COLOURS)], "marker": _MARKERS[k % len(_MARKERS)]}
            latest = sorted({run["size"]: run for run in runs}.values(), key=lambda run: run["size"])
            handles += ax.plot(*_points(latest), markersize=5, **look)
            ax.plot(*_points(runs), markersize=4, linestyle="", alpha=0.35, **look)
            names.append(f"{visible(rules, 20)}, {threads}" + (f", {devices[device]}" if len(devices) > 1 else ""))
        if pinned and pinned["measured_ms"] > 0:
            handles += ax.plot(*_points([pinned]), "o", markersize=12, fillstyle="none", color=PURPLE)
            names.append("pinned")
        clocks = " or ".join(dict.fromkeys(map(time_name, devices)))
        ax.set(xscale="log", yscale="log", xlabel="size", ylabel=f"{clocks} (ms)")
        _ticks(ax, sorted(set(sizes)))
        title = "rules, workgroup" + (", device" if len(devices) > 1 else "")
        whole.legend(handles, names, loc="outside right upper", title=title, alignment="left", labelspacing=0.25)
        whole.savefig(text, format="svg", transparent=True, metadata={"Date": None})
    note = f"The plot has the last {_MOST_LINES} of {len(lines):,} lines." if len(lines) > _MOST_LINES else ""
    return image(text.getvalue, f"Time against size, for {counted(len(made), 'run')}") + (hint(note) if note else "")


def runs(made: Sequence[RunRow], pinned: RunRow | None) -> Markup:
    if not made:
        return Markup()
    shown = [run for k, run in enumerate(made) if k >= len(made) - _MOST_ROWS or run is pinned]
    slowest, has_breaks = max(run["measured_ms"] for run in shown), any("host_ms" in run for run in shown)
    devices = _devices(made)

    def row(run: RunRow) -> Iterator[object]:
        yield tag("b", "", f"▸ {run['size']:,}") if run is made[-1] else f"{run['size']:,}"
        yield from (run["workgroup_size"], run["rules"], run["dispatches"], size(run["bytes"]))
        colour = GREY if run is pinned else PURPLE if run is made[-1] else BLUE
        yield from (bar(run["measured_ms"], slowest, figure(run["measured_ms"]), colour), figure(run["spread_ms"]))
        if has_breaks:
            yield figure(run.get("host_ms", 0))
        if len(devices) > 1:
            yield devices[run["device"]]
        if pinned:
            yield _against(run, pinned)

    optional = {">host wall ms": has_breaks, "device": len(devices) > 1, "against the pin": pinned}
    header = "|".join([">size|>workgroup|rules|>dispatches|>traffic|ms|>spread", *filter(optional.get, optional)])
    notes = [f"Measured on {device}: {time_name(device)}." for device in devices]
    if has_breaks:
        notes.append("The host's wall time, in breaks, is no part of the other times or of their comparison.")
    if left_out := len(made) - len(shown):
        notes.insert(0, f"Not listed: {counted(left_out, 'earlier run')}. to_frame() has them all.")
    body = table(header, map(row, shown), len(shown), len(shown))
    return card("Runs", f"{len(made):,}", [], body, line(muted(join(*notes, between=" "))))


def _points(runs: Sequence[RunRow]) -> tuple[list[int], list[float]]:
    return [run["size"] for run in runs], [run["measured_ms"] for run in runs]


def _ticks(ax: Any, sizes: Sequence[int]) -> None:
    marked, least_ratio = [sizes[0]], (sizes[-1] / sizes[0]) ** (1 / _MOST_TICKS)
    for each in sizes[1:]:
        if each >= marked[-1] * least_ratio:
            marked.append(each)
    ax.set_xlim(sizes[0] / 1.5, sizes[-1] * 1.5)
    ax.set_xticks(marked, [f"{each:,}" for each in marked], rotation=20 if len(marked) > 4 else 0)
    ax.xaxis.set_minor_locator(NullLocator())
    low, high = ax.get_ylim()
    ax.set_ylim(low / 1.6, high * 1.6)  # always wide enough to hold a tick
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,)))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda ms, _: f"{ms:,g}"))
    ax.yaxis.set_minor_formatter(NullFormatter())
    ax.grid(color=GREY, alpha=0.25, linewidth=0.6)


def _devices(made: Sequence[RunRow]) -> dict[str, str]:
    """Each device's description, with its first words if they tell it from the others."""
    short = {run["device"]: visible(run["device"].partition(" (")[0], 24) for run in made}
    return short if len(set(short.values())) == len(short) else {device: device for device in short}


def _against(run: RunRow, pinned: RunRow) -> object:
    """Only the same work on the same device is faster or slower."""
    if run is pinned:
        return badge("pinned")
    if differing := [name for name in ("size", "device") if run[name] != pinned[name]]:
        return muted(f"another {' and '.join(differing)}")
    less, greater = sorted((run["measured_ms"], pinned["measured_ms"]))
    if less <= 0:
        return muted("too short to compare")
    ratio = f"{figure(greater / less)} times as {'slow' if run['measured_ms'] > less else 'fast'}"
    return muted(ratio, ", within the spread") if greater - less <= run["spread_ms"] + pinned["spread_ms"] else ratio
