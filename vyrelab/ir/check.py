"""Is a program or a graph well formed? Whether it can also run is a question for uniformity.py."""

from vyrelab.ir.check_dataflow import check_graph
from vyrelab.ir.check_types import check_program

__all__ = ["check_graph", "check_program"]
