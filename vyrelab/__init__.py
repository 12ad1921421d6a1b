"""GPU kernel fusion and graph reachability, in a notebook.

The public interface is the names in __init__.pyi, and the methods and attributes of what they return. Whatever
starts with an underscore, or is reached through another submodule, may change.
"""

from typing import Any

import lazy_loader

from vyrelab.jit import jit  # noqa: F401 (at once, or the subpackage would take the function's name)

__version__ = "0.1.0"
__getattr__, __dir__, _NAMES = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _NAMES if name not in ("plots", "widgets")]  # `import *` would load their libraries


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext vyrelab` adds the `%vyre` magic."""
    from vyrelab.widgets.magics import register

    register(shell)
