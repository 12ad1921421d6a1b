"""Views of devices, of arrays on them, and of the times taken there."""

import heapq
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from vyrelab.render.blocks import MOST_ROWS, badge, bar, card, hints, join, line, mono, muted, notes, table, verdict
from vyrelab.render.palette import AMBER, BLUE, GREEN
from vyrelab.runtime.arrays import DeviceArray
from vyrelab.runtime.devices import Device, adapter_or_none
from vyrelab.runtime.profile import KernelTime, Profile
from vyrelab.wording import counted, figure, listed, size, time_name, visible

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
    title = f"{array.dtype}{list(array.shape)}"
    if array.released:
        return card("Device array", title, [verdict(False, "released")])
    held = line(f"{counted(array.size, 'element')} on {array.device}.")
    return card("Device array", title, [where(array.device)], held, hints("np.asarray(array)"))


def profile(subject: Profile) -> Markup:
    badges = badge(f"{figure(subject.total_ms)} ms", BLUE), where(subject.device)
    more = hints("profile.to_frame()", "profile.save_chrome_trace(path)", "vl.plots.kernel_times(profile)")
    return card("Profile", subject.title, badges, kernel_times(subject), more)


def longest(times: Sequence[float]) -> list[int]:
    """The positions of the times that fit in a table, in their order."""
    return sorted(heapq.nlargest(MOST_ROWS, range(len(times)), key=times.__getitem__))


def kernel_times(subject: Profile, numbered: bool = False) -> Markup:
    """The table of a profile. `numbered` is for a plan's view, whose picture already shows what each kernel does."""
    kernels, times = subject.kernels, [kernel.device_ms for kernel in subject.kernels]
    total, moves_bytes = sum(times), any(kernel.bytes for kernel in kernels)

    def row(k: int, kernel: KernelTime) -> Iterator[object]:
        yield join(muted(k) if numbered else None, mono(visible(kernel.kernel, 48)), between=" ")
        if not numbered:
            ops = kernel.ops.split(", ")
            yield listed(ops, len(ops), 5)
        yield from (f"{kernel.calls:,}", figure(times[k]), muted(figure(kernel.spread_ms)))
        yield bar(times[k], total, f"{times[k] / (total or 1):.0%}")
        if moves_bytes:
            yield size(kernel.bytes or 0)
            yield figure((kernel.bytes or 0) / times[k] / 1e6) if times[k] else None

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
