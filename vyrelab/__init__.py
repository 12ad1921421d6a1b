"""GPU kernel fusion and graph reachability, in a notebook.

The public interface is the names here, and the methods and attributes of what they return. Whatever starts with an
underscore, or is reached through another submodule, may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

from vyrelab.jit import jit

if TYPE_CHECKING:
    from vyrelab import lang, samples, workloads
    from vyrelab.comparison import compare
    from vyrelab.errors import VyrelabError, VyrelabWarning
    from vyrelab.frontend.builder import GraphBuilder
    from vyrelab.frontend.kernel import kernel
    from vyrelab.frontend.trace import trace
    from vyrelab.fusion.codes import Rejection
    from vyrelab.fusion.cost import Roofline
    from vyrelab.fusion.divergence import (
        divergence_report,
        has_divergent_invocation_gated_store,
        has_launch_geometry_dependent_write,
    )
    from vyrelab.fusion.legality import analyze_fusion_pair
    from vyrelab.fusion.plan import Plan, plan_fusion
    from vyrelab.fusion.rules import Candidate
    from vyrelab.ir.graph import ProgramGraph
    from vyrelab.ir.limits import Limits
    from vyrelab.ir.program import Program
    from vyrelab.runtime.arrays import DeviceArray, to_device
    from vyrelab.runtime.caches import cache_info
    from vyrelab.runtime.devices import clear_caches, device, devices
    from vyrelab.shaders import wgsl
    from vyrelab.traversal.batch import bfs_batch
    from vyrelab.traversal.bfs import bfs
    from vyrelab.traversal.csr import CsrGraph
    from vyrelab.traversal.generators import grid_graph, kronecker_graph, uniform_graph
    from vyrelab.traversal.launch_plans import plan_forward_or_changed, plan_persistent_bfs
    from vyrelab.traversal.readers import read_graph

__version__ = "0.1.0"
__all__ = [
    "Candidate",
    "CsrGraph",
    "DeviceArray",
    "GraphBuilder",
    "Limits",
    "Plan",
    "Program",
    "ProgramGraph",
    "Rejection",
    "Roofline",
    "VyrelabError",
    "VyrelabWarning",
    "analyze_fusion_pair",
    "bfs",
    "bfs_batch",
    "cache_info",
    "clear_caches",
    "compare",
    "device",
    "devices",
    "divergence_report",
    "grid_graph",
    "has_divergent_invocation_gated_store",
    "has_launch_geometry_dependent_write",
    "jit",
    "kernel",
    "kronecker_graph",
    "lang",
    "plan_forward_or_changed",
    "plan_fusion",
    "plan_persistent_bfs",
    "read_graph",
    "samples",
    "to_device",
    "trace",
    "uniform_graph",
    "wgsl",
    "workloads",
]
_SUBMODULES = ("lang", "plots", "samples", "widgets", "workloads")
_HOMES = {
    "comparison": "compare",
    "errors": "VyrelabError VyrelabWarning",
    "frontend.builder": "GraphBuilder",
    "frontend.kernel": "kernel",
    "frontend.trace": "trace",
    "fusion.codes": "Rejection",
    "fusion.cost": "Roofline",
    "fusion.divergence": "divergence_report has_divergent_invocation_gated_store has_launch_geometry_dependent_write",
    "fusion.legality": "analyze_fusion_pair",
    "fusion.plan": "Plan plan_fusion",
    "fusion.rules": "Candidate",
    "ir.graph": "ProgramGraph",
    "ir.limits": "Limits",
    "ir.program": "Program",
    "runtime.arrays": "DeviceArray to_device",
    "runtime.caches": "cache_info",
    "runtime.devices": "clear_caches device devices",
    "shaders": "wgsl",
    "traversal.batch": "bfs_batch",
    "traversal.bfs": "bfs",
    "traversal.csr": "CsrGraph",
    "traversal.generators": "grid_graph kronecker_graph uniform_graph",
    "traversal.launch_plans": "plan_forward_or_changed plan_persistent_bfs",
    "traversal.readers": "read_graph",
}


def __getattr__(name: str) -> Any:
    """Each part is imported on first use."""
    if name in _SUBMODULES:
        return importlib.import_module(f"vyrelab.{name}")
    for module, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"vyrelab.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'vyrelab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_SUBMODULES})


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext vyrelab` adds the `%vyre` magic."""
    from vyrelab.widgets.magics import register

    register(shell)
