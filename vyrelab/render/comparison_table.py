"""The frame that `compare` returns, and its view. They have a module of their own, as it imports pandas."""

from typing import Any, Self

import pandas as pd
from markupsafe import Markup

from vyrelab.render.blocks import badge, bar, card, hints, join, line, muted, table, verdict
from vyrelab.render.palette import AMBER, BLUE, GREY
from vyrelab.wording import counted, figure, size, time_name

_MOST_COMPARED = 60


class ComparisonTable(pd.DataFrame):
    """A DataFrame with a view. What is derived from it is a plain one, and once its columns change it shows as one."""

    _first_columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, rows: list[dict[str, Any]]) -> Self:
        made = cls(rows)
        made._first_columns = tuple(made.columns)
        return made

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        if not len(self) or tuple(self.columns) != self._first_columns:
            return {}
        return {"text/plain": repr(self), "text/html": str(comparison(self))}


def comparison(frame: pd.DataFrame) -> Markup:
    """The view of a comparison: each row beside the first rule set of its workload and size."""
    measured = bool(frame.measured_ms.notna().any())
    times = frame["measured_ms" if measured else "predicted_ms"]
    cases = times.groupby([frame.workload, frame["size"]], sort=False)
    named = frame.assign(ms=times, gain=cases.transform("first") / times, slowest=cases.transform("max"))
    named["first"] = cases.cumcount() == 0
    rows = (
        (
            *((row["workload"], f"{row['size']:,}") if row["first"] else (None, None)),
            *(row["rules"], row["dispatches"], size(row["bytes"])),
            bar(row["ms"], row["slowest"], figure(row["ms"]), BLUE if measured else GREY, 80),
            f"{figure(row['gain'])}\N{MULTIPLICATION SIGN}",
            f"+{row['from_best']:.1%}" if row["from_best"] else "best",
            join(
                badge("optimal", BLUE) if row["optimal"] else None,
                verdict(bool(row["verified"]), "verified" if row["verified"] else "wrong") if measured else None,
                between=" ",
            ),
        )
        for row in named.head(_MOST_COMPARED).to_dict("records")
    )
    places = frame[["device", "clock"]].dropna().drop_duplicates().itertuples(index=False)
    method = "; ".join(f"{time_name(place)} on {place}, by {clock}" for place, clock in places)
    columns = f"workload|>size|rules|>dispatches|>traffic|{'' if measured else 'predicted '}ms|>speed-up|>from best|"
    optimal = " An optimal plan is proved the best for its own rules and cost model." if frame.optimal.any() else ""
    return card(
        "Comparison",
        counted(frame.workload.nunique(), "workload"),
        [badge("measured", BLUE) if measured else badge("predicted, not measured", AMBER)],
        table(columns, rows, len(frame), _MOST_COMPARED),
        line(muted(method or "Times are the cost model's", ". Speed-ups are over each workload's first row.", optimal)),
        hints("pd.DataFrame(table)", "vl.plots.speedups(table)"),
    )
