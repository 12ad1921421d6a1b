"""Real data that ships with vyrelab."""

import functools
from pathlib import Path

from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.readers import read_graph

__all__ = ["stdlib_graph"]


@functools.cache
def stdlib_graph() -> CsrGraph:
    """The modules, classes and functions of Python 3.11's standard library, named like `subprocess.Popen.wait`.

    Edges are those that the source shows without being run, so calls through variables are missing.

    >>> graph = stdlib_graph()
    >>> graph.kinds, "os.system" in graph.labels
    (('calls', 'contains', 'imports', 'inherits'), True)
    """
    package = Path(__file__).parent
    installed, checkout = package / "data", package.parent / "data"
    return read_graph((installed if installed.is_dir() else checkout) / "stdlib.tsv.xz", kind="kind")
