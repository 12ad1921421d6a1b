"""Interactive explorers for a notebook. Each control is also an attribute, which Python can read and set."""

from vyrelab.widgets.bfs_explorer import BfsExplorer
from vyrelab.widgets.fusion_explorer import FusionExplorer
from vyrelab.widgets.profiler import Profiler

__all__ = ["BfsExplorer", "FusionExplorer", "Profiler"]
