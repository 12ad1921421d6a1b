"""Views of devices, of arrays on them, and of the times taken there."""

import heapq
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from vyrelab.fusion.codes import CODES
from vyrelab.jit.recording import Break
from vyrelab.render import blocks
from vyrelab.render.blocks import MOST_ROWS, badge, bar, card, hints, join, line, mono, muted, notes, table, verdict
from vyrelab.render.listings import quoted
from vyrelab.render.palette import AMBER, BLUE, GREEN
from vyrelab.runtime.arrays import DeviceArray, DeviceView
from vyrelab.runtime.devices import Device, adapter_or_none
from vyrelab.runtime.profile import KernelTime, Profile
from vyrelab.wording import counted, figure, listed, short_code, size, time_name, visible

_MOST_FIXES = 8
_KINDS = {"gpu": "GPU", "software": "software adapter, on the CPU", "reference": "NumPy reference, on the CPU"}


def where(place: Device) -> Markup:
    return badge(_KINDS[place.kind], GREEN if place.kind == "gpu" else AMBER)


def device(place: Device) -> Markup:
    if not adapter_or_none(place):
        return card("Device", place.name, [where(place)], line("It needs no driver. Its times say nothing of a GPU's."))
    limits = place.limits
    binding_mib, workgroup_kib = limits.binding_bytes / 2**20, limits.workgroup_bytes / 2**10
    facts = notes(
        ("driver", join(place.backend, place.driver, between=", ")),
        ("features", ", ".join(sorted(place.features))),
        ("storage buffers", f"{limits.storage_buffers} a kernel, each of up to {binding_mib:,.0f} MiB"),
        ("workgroup", f"{limits.workgroup_invocations:,} invocations, {workgroup_kib:g} KiB of memory"),
    )
    return card("Device", place.name, [where(place)], facts, hints("vl.devices()"))


def device_array(array: DeviceArray) -> Markup:
    kind, title = "Device view" if isinstance(array, DeviceView) else "Device array", _signature(array)
    if array.released:
        return card(kind, title, [verdict(False, "released")])
    held = line(f"{counted(array.size, 'element')} on {array.device}.")
    if isinstance(array, DeviceView):
        held += line(f"It is a view of an array of {_signature(array.window.memory)}: a write to either shows in both.")
    return card(kind, title, [where(array.device)], held, hints("np.asarray(array)"))


def profile(subject: Profile) -> Markup:
    badges = [badge(f"{figure(subject.total_ms)} ms{' in kernels' if subject.breaks else ''}", BLUE)]
    if subject.breaks:
        badges.append(badge(f"{figure(sum(each.ms for each in subject.breaks))} ms of host wall time in breaks", AMBER))
    more = hints("profile.to_frame()", "profile.save_chrome_trace(path)", "vl.plots.kernel_times(profile)")
    kernels = kernel_times(subject) if subject.kernels else line("No kernel ran.")
    return card(
        "Profile",
        subject.title,
        [*badges, where(subject.device)],
        kernels,
        breaks(subject.breaks, fold_fixes=True),
        more,
    )


def breaks(found: Sequence[Break], fold_fixes: bool = False) -> Markup:
    """The table of a call's breaks and, by code, what to do about those in it."""
    if not found:
        return Markup()
    shown, total = [found[k] for k in longest([each.ms for each in found])], sum(each.ms for each in found)
    rows = (
        (
            *(badge(short_code(each.code), AMBER), mono(visible(each.call, 48))),
            each.source and visible(f"{each.source.file}:{each.source.line}", 48),
            *(f"{each.count:,}", size(each.bytes), bar(each.ms, total, figure(each.ms), AMBER)),
        )
        for each in shown
    )
    method = "Wall time on the host, not device time: transfers and the host's work, without the kernels before them."
    if len(found) > MOST_ROWS:
        method += f" These are the {MOST_ROWS} longest breaks."
    codes = dict.fromkeys(each.code for each in shown)
    fixes = join(*(_fixes(code, [each for each in shown if each.code == code]) for code in codes))
    return join(
        blocks.heading("Breaks", "totals over all their turns"),
        table("code|call|line|>turns|>moved|host wall ms", rows, len(found)),
        line(muted(method)),
        blocks.folded("Their lines and fixes", fixes) if fold_fixes else fixes,
    )


def longest(times: Sequence[float]) -> list[int]:
    """The positions of the times that fit in a table, in their order."""
    return sorted(heapq.nlargest(MOST_ROWS, range(len(times)), key=times.__getitem__))


def numbered_kernel(position: int, name: str) -> Markup:
    """A kernel's number, which is in its plan's picture, and its name."""
    return blocks.tag("span", "white-space:nowrap", muted(position), " ", mono(visible(name, 48)))


def kernel_times(subject: Profile, numbered: bool = False) -> Markup:
    """The table of a profile. `numbered` is for a plan's view, whose picture already shows what each kernel does."""
    kernels, times = subject.kernels, [kernel.device_ms for kernel in subject.kernels]
    total, moves_bytes = sum(times), any(kernel.bytes for kernel in kernels)

    def row(k: int, kernel: KernelTime) -> Iterator[object]:
        yield numbered_kernel(k, kernel.kernel) if numbered else mono(visible(kernel.kernel, 48))
        if not numbered:
            ops = kernel.ops.split(", ")
            yield listed(ops, len(ops), 5)
        yield from (f"{kernel.calls:,}", figure(times[k]), muted(figure(kernel.spread_ms)))
        yield bar(times[k], total, f"{times[k] / (total or 1):.0%}")
        if moves_bytes:
            yield None if kernel.bytes is None else size(kernel.bytes)
            yield figure(kernel.bytes / times[k] / 1e6) if times[k] and kernel.bytes is not None else None

    header = "kernel|>calls|>ms|>spread|share" if numbered else "kernel|what it does|>calls|>ms|>spread|share"
    if moves_bytes:
        header += "|>traffic|>GB/s"
    method = f"{measured_on(subject)}: medians and interquartile ranges."
    if subject.peak_gb_per_s:
        method += f" A plain copy there moves {figure(subject.peak_gb_per_s)} GB/s."
    if len(times) > MOST_ROWS:
        method += f" These are the {MOST_ROWS} longest kernels."
    return join(table(header, (row(k, kernels[k]) for k in longest(times)), len(times)), line(muted(method)))


def measured_on(profile: Profile) -> str:
    return f"{time_name(profile.device)} on {profile.device}, by {profile.clock}"


def _signature(array: DeviceArray) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _fixes(code: str, alike: Sequence[Break]) -> Markup:
    """What a code means, and each of its fixes once, under the lines that it is for."""
    fixes = list(dict.fromkeys(each.fix for each in alike))
    parts = (
        quoted(*(each.source for each in alike if each.fix == fix)) + line(blocks.tag("b", "", "Fix: "), fix)
        for fix in fixes[:_MOST_FIXES]
    )
    rest = blocks.more(len(fixes) - _MOST_FIXES, "fixes")
    return blocks.callout(AMBER, line(badge(code, AMBER), " ", CODES[code].meaning), *parts, rest)
