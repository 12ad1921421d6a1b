"""The frame that `compare` returns. It has a module of its own, as defining it imports pandas."""

from typing import Any

import pandas as pd

from vyrelab.render.views import bundle

COLUMNS = (
    *("workload", "size", "rules", "dispatches", "bytes", "predicted_ms", "measured_ms", "spread_ms", "samples_ms"),
    *("verified", "device", "clock", "versions"),
)


class ComparisonTable(pd.DataFrame):
    """A DataFrame with a view. What is derived from it is a plain one, and once its columns change it shows as one."""

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        return bundle("comparison", self) if tuple(self.columns) == COLUMNS else {}
