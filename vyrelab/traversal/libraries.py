"""pyarrow and NetworkX, imported at first use: they are slow to load, and pyarrow has no build for Windows on ARM."""

import importlib
from typing import Any

from vyrelab.errors import MissingPackageError

_WITHOUT_PYARROW = (
    "Run `pip install pyarrow`. Windows on ARM has no build of it: use an x64 Python there, or read the file with "
    "pandas and use CsrGraph.from_pandas."
)


class _Lazy:
    def __init__(self, module: str, fix: str) -> None:
        self._module, self._fix = module, fix

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # asked by doctest and the like, which must not cause an import
            raise AttributeError(name)
        try:
            return getattr(importlib.import_module(self._module), name)
        except ImportError as error:
            raise MissingPackageError(f"This needs {self._module} ({error}).", self._fix) from None


pa, pc, csv, parquet, dataset = (
    _Lazy(f"pyarrow{part}", _WITHOUT_PYARROW) for part in ("", ".compute", ".csv", ".parquet", ".dataset")
)
nx = _Lazy("networkx", "Run `pip install networkx`.")
