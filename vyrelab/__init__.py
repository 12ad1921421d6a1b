"""GPU kernel fusion and graph reachability, in a notebook.

The public interface is the names here, and the methods and attributes of what they return. Whatever starts with an
underscore, or is reached through another submodule, may change.
"""

import importlib
from typing import Any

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
from vyrelab.jit import jit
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


def __getattr__(name: str) -> Any:
    """`vl.plots` and `vl.widgets` bring in matplotlib and ipywidgets, so they wait until they are used."""
    if name in ("plots", "widgets"):
        return importlib.import_module(f"vyrelab.{name}")
    raise AttributeError(f"module 'vyrelab' has no attribute {name!r}")


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext vyrelab` adds the `%vyre` magic."""
    from vyrelab.widgets.magics import register

    register(shell)
