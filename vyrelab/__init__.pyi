# The package's names. Type checkers read this file, and so does __init__.py, which imports each on first use.

from . import lang as lang, plots as plots, samples as samples, widgets as widgets, workloads as workloads
from .comparison import compare as compare
from .errors import VyrelabError as VyrelabError, VyrelabWarning as VyrelabWarning
from .frontend.builder import GraphBuilder as GraphBuilder
from .frontend.kernel.decorator import kernel as kernel
from .frontend.onnx import from_onnx as from_onnx
from .fusion.codes import Rejection as Rejection
from .fusion.cost import Roofline as Roofline
from .fusion.divergence import (
    divergence_report as divergence_report,
    has_divergent_invocation_gated_store as has_divergent_invocation_gated_store,
    has_launch_geometry_dependent_write as has_launch_geometry_dependent_write,
)
from .fusion.legality import analyze_fusion_pair as analyze_fusion_pair
from .fusion.plan import Plan as Plan, plan_fusion as plan_fusion
from .fusion.rules import Candidate as Candidate
from .ir.graph import ProgramGraph as ProgramGraph
from .ir.limits import Limits as Limits
from .ir.program import Program as Program
from .jit import jit as jit
from .jit.loops import loop as loop
from .jit.tracing import trace as trace
from .runtime.arrays import DeviceArray as DeviceArray, to_device as to_device
from .runtime.caches import cache_info as cache_info
from .runtime.devices import device as device, devices as devices
from .runtime.opening import clear_caches as clear_caches
from .shaders import wgsl as wgsl
from .traversal.batch import bfs_batch as bfs_batch
from .traversal.between import between as between
from .traversal.bfs import bfs as bfs
from .traversal.csr import CsrGraph as CsrGraph
from .traversal.generators import (
    grid_graph as grid_graph,
    kronecker_graph as kronecker_graph,
    uniform_graph as uniform_graph,
)
from .traversal.readers import read_graph as read_graph
from .traversal.vyre.launch_plans import (
    plan_forward_or_changed as plan_forward_or_changed,
    plan_persistent_bfs as plan_persistent_bfs,
)

__version__: str

def load_ipython_extension(shell: object) -> None: ...
