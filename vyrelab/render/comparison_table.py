"""The frame that `compare` returns. It has a module of its own, as defining it imports pandas."""

from __future__ import annotations

from typing import Any

import pandas as pd

from vyrelab.render.views.runtime import comparison


class ComparisonTable(pd.DataFrame):
    """A DataFrame with a view. What is derived from it is a plain one, and once its columns change it shows as one."""

    _first_columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: list[dict[str, Any]]) -> ComparisonTable:
        table = cls(rows)
        table._first_columns = tuple(table.columns)
        return table

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        if not len(self) or tuple(self.columns) != self._first_columns:
            return {}
        return {"text/plain": repr(self), "text/html": str(comparison(self))}
