"""Write reference.md from the docstrings. A test holds the page to them.

python docs/reference.py
"""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import vyrelab as vl
from vyrelab.fusion.explanation import Explanation
from vyrelab.fusion.groups import Group
from vyrelab.fusion.verification import Verification
from vyrelab.fusion.witness import Witness
from vyrelab.jit.calls import Jitted
from vyrelab.jit.recording import Recording
from vyrelab.runtime.devices import Device
from vyrelab.runtime.profile import Profile
from vyrelab.traversal.batch import BatchResult
from vyrelab.traversal.paths import Path as Walk
from vyrelab.traversal.results import BfsResult

PAGE = Path(__file__).with_suffix(".md")
OPENING = """# Reference

Every public name, from its docstring; `help()` adds examples. A name with no `vl.` is the type of something that is
returned. `vl.lang` is described in [the kernel language](kernel-language.md), `vl.workloads` in
[benchmarks](benchmarks.md), and the widgets' settings and results in [widgets](widgets.md). `docs/reference.py` writes
this page.
"""
NEVER_CALLED = vl.DeviceArray, vl.Plan, vl.Candidate, vl.VyrelabWarning
SECTIONS: dict[str, tuple[str, list[type]]] = {  # names in the package, and the types of what they return
    "Running NumPy": ("jit loop to_device DeviceArray from_onnx", [Jitted, Recording]),
    "Fusion": (
        "trace plan_fusion compare wgsl Plan ProgramGraph Roofline Candidate Rejection",
        [Group, Explanation, Witness, Verification],
    ),
    "Hand-written kernels": (
        "kernel GraphBuilder Program analyze_fusion_pair divergence_report has_divergent_invocation_gated_store "
        "has_launch_geometry_dependent_write",
        [],
    ),
    "Graphs": ("read_graph CsrGraph grid_graph kronecker_graph uniform_graph samples.stdlib_graph", []),
    "Searches": ("bfs bfs_batch between plan_persistent_bfs plan_forward_or_changed", [BfsResult, BatchResult, Walk]),
    "Widgets and plots": (
        " ".join(f"{module}.{name}" for module in ("widgets", "plots") for name in getattr(vl, module).__all__),
        [],
    ),
    "Devices and errors": (
        "device devices Limits cache_info clear_caches VyrelabError VyrelabWarning",
        [Device, Profile],
    ),
}


def page() -> str:
    parts = [OPENING]
    for title, (names, returned) in SECTIONS.items():
        parts.append(f"## {title}\n")
        parts += (_entry(f"vl.{name}", attrgetter(name)(vl)) for name in names.split())
        parts += (_entry(each.__name__, each) for each in returned)
    return "\n".join(parts)


def _entry(name: str, subject: Any) -> str:
    parts = [f"### `{name}`"]
    if name.startswith("vl.") and subject not in NEVER_CALLED:
        parts.append(f"`{name}{_parameters(subject)}`")
    parts.append(_prose(subject))
    members = dict(_members(subject)) if inspect.isclass(subject) else {}
    if rows := [f"| {name} | {text} |" for name, text in members.items() if text]:
        parts.append("\n".join(["| Member | |", "|---|---|", *rows]))
    if others := [name for name, text in members.items() if not text]:
        parts.append(f"Also: {', '.join(others)}.")
    return "\n\n".join(parts) + "\n"


def _members(owner: type) -> Iterator[tuple[str, str]]:
    """The name and the summary of each public member, inherited ones too if they are the package's own."""
    members: dict[str, Any] = {}
    fields: set[str] = set()
    for each in reversed(owner.__mro__):
        if each.__module__.startswith("vyrelab"):
            members |= vars(each)
            fields |= {*inspect.get_annotations(each)}
    for name in sorted(name for name in {*members, *fields} if not name.startswith("_")):
        is_value = isinstance(members.get(name), property | cached_property)
        if name in fields and not is_value:
            yield f"`{name}`", ""
        elif is_value or inspect.isroutine(members[name]):
            summary = " ".join(_prose(getattr(owner, name)).partition("\n\n")[0].split())
            yield f"`{name}{'' if is_value else _parameters(getattr(owner, name))}`", summary.replace("|", "\\|")


def _parameters(function: Any) -> str:
    """The signature with no annotations, and with dots for a default that cannot be typed."""
    kept = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    plain = (
        each.replace(default=...) if "<" in repr(each.default) and each.default is not each.empty else each
        for each in kept
    )
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in plain])).replace("Ellipsis", "...")


def _prose(subject: Any) -> str:
    """The docstring without its examples. A line that explains an argument becomes an item of a list."""
    paragraphs = [each for each in inspect.cleandoc(subject.__doc__ or "").split("\n\n") if not each.startswith(">>>")]
    return re.sub(r"^([a-z_]+(?:, [a-z_]+)*): ", r"- `\1`: ", "\n\n".join(paragraphs), flags=re.MULTILINE)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
