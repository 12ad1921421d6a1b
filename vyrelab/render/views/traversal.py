"""Views of graphs, searches and launch plans. They read only what is already on the host."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from markupsafe import Markup

from vyrelab.ir.index import ceil_div
from vyrelab.render import blocks
from vyrelab.render.blocks import badge, bar, card, figures, hints, join, line, mono, muted, notes, table, tag, verdict
from vyrelab.render.palette import AMBER, BLUE, PURPLE
from vyrelab.render.views.runtime import where
from vyrelab.traversal.batch import BatchResult
from vyrelab.traversal.csr import CsrGraph
from vyrelab.traversal.paths import Path
from vyrelab.traversal.query import SearchOptions
from vyrelab.traversal.results import BfsResult
from vyrelab.traversal.vyre.launch_plans import ForwardOrChangedPlan, PersistentBfsBatchPlan, PersistentBfsPlan
from vyrelab.wording import counted, figure, listed, size, time_name, visible

_MOST_LEVEL_ROWS, _MOST_QUERIES, _MOST_STEPS, _HUBS = 24, 10, 40, 6
_NODES_AT_ONCE = 1 << 20


def csr_graph(graph: CsrGraph) -> Markup:
    headline = {"nodes": f"{graph.node_count:,}", "arcs": f"{graph.edge_count:,}"}
    headline["mean degree"] = figure(graph.edge_count / max(1, graph.node_count))
    headline["in memory"] = size(graph.nbytes)
    counts, hubs = _degrees(graph)
    bands = [(k, count) for k, count in enumerate(counts.tolist()) if count]
    spread = ((_span(4**k // 4, 4**k - 1), bar(count, counts.max(), f"{count:,}")) for k, count in bands)

    def hub(node: int) -> tuple[object, ...]:
        successors = graph.targets[graph.offsets[node] : graph.offsets[node + 1]]
        names = listed(graph.labels[successors[:3]], len(successors), 3)
        return mono(visible(graph.labels[node], 48)), f"{len(successors):,}", names

    busiest = table("busiest node|>arcs|to", map(hub, hubs), len(hubs))
    return card(
        "Graph",
        None,
        [badge("directed" if graph.directed else "undirected", BLUE)],
        figures(headline),
        notes(
            ("kinds of edge", listed(graph.kinds, len(graph.kinds), 12)),
            ("call sites", f"{len(graph.sites):,}" if len(graph.sites) else ""),
            *graph.origin.items(),
        ),
        blocks.beside(table(">out-degree|nodes", spread, len(bands)), busiest),
        hints("graph.to_pandas()", "vl.bfs(graph, source)"),
    )


def bfs_result(result: BfsResult, level: int | None = None) -> Markup:
    has_levels = result.strategy != "forward_or_changed"
    headline = {"nodes reached": f"{result.reached_count:,} of {result.graph.node_count:,}"}
    if has_levels:
        headline["depth"] = f"{result.depth:,}"
    headline["steps"] = f"{result.iterations:,}"
    sources = listed(result.sources, len(result.sources), 3)
    more = ("result.per_level()", "result.path_to(label)") if has_levels else ()
    return card(
        "Search",
        f"from {sources or 'no node'}",
        [verdict(True, "complete") if result.converged else badge("incomplete", AMBER), where(result.device)],
        figures(headline),
        None if result.converged else blocks.callout(AMBER, f"It was {result.status}."),
        notes(*_options(result.options), ("device", result.device)),
        _levels(result, level) if has_levels else None,
        hints("result.to_frame()", *more, "result.profile()"),
    )


def batch_result(batch: BatchResult) -> Markup:
    reached, steps, converged = batch.reached_counts, batch.iterations, batch.converged
    most, unfinished = reached.max(initial=0), int((~converged).sum())

    def row(k: int) -> tuple[object, ...]:
        sources = batch.sources_of(k)
        names = mono(listed(sources, len(sources), 3))
        return k, names, bar(reached[k], most, f"{reached[k]:,}"), steps[k], "yes" if converged[k] else "no"

    headline = {"nodes": f"{batch.graph.node_count:,}"}
    if len(batch):
        headline |= {"reached, median": f"{np.median(reached):,.0f}", "reached, most": f"{most:,}"}
    status = badge(f"{unfinished:,} incomplete", AMBER) if unfinished else verdict(True, "complete")
    return card(
        "Batch",
        counted(len(batch), "query", "queries"),
        [status, *dict.fromkeys(map(where, batch.devices))],
        figures(headline),
        notes(*_options(batch.options), ("device", join(*batch.devices, between="; "))),
        table(">query|sources|reached|>steps|complete", map(row, range(len(batch))), len(batch), _MOST_QUERIES),
        hints("batch.to_frame()", "batch.table()", "batch[k]"),
    )


def launch_plan(plan: ForwardOrChangedPlan | PersistentBfsPlan | PersistentBfsBatchPlan) -> Markup:
    def text(name: Any, value: Any) -> str:
        return f"{value:#010x}" if name == "allow_mask" else f"{value:,}" if type(value) is int else str(value)

    members = plan.to_frame().value
    rows = ((mono(name), text(name, value)) for name, value in members.items())
    body = table("member|>value", rows, len(members))
    return card("Launch plan", type(plan).__name__, [], body, hints("plan.program()", "plan.to_frame()"))


def path(steps: Path) -> Markup:
    """A path as a chain that wraps. Each link points as its edge does."""
    shown = list(range(len(steps)))
    del shown[_MOST_STEPS // 2 : -_MOST_STEPS // 2]
    chain = [badge(mono(visible(steps[0], 80)), BLUE)]
    for a, b in pairwise(shown):
        kinds = listed(steps.kinds[a], len(steps.kinds[a]), 3)
        if steps.sites and steps.sites[a] is not None:
            kinds = f"{kinds} at {visible(steps.sites[a], 40)}"
        before, after = ("←", "─") if steps.backward[a] else ("─", "→" if steps.directed else "─")
        link = muted(join(before, kinds, after, between=" " if kinds else "") if b == a + 1 else f"… {b - a:,} steps …")
        chain.append(tag("span", "display:inline-block", link, " ", badge(mono(visible(steps[b], 80)), BLUE)))
    return card("Path", counted(len(steps) - 1, "step"), [], tag("div", "line-height:2", join(*chain, between=" ")))


def _span(first: int, last: int) -> str:
    return f"{first:,}" if first == last else f"{first:,} to {last:,}"


def _degrees(graph: CsrGraph) -> tuple[np.ndarray[Any, Any], list[int]]:
    """How many nodes have a degree of 0, of 1 to 3, of 4 to 15 and so on, and the nodes of highest degree."""
    counts, hubs = np.zeros(17, np.int64), list[tuple[int, int]]()
    for first in range(0, graph.node_count, _NODES_AT_ONCE):
        degrees = np.diff(graph.offsets[first : first + _NODES_AT_ONCE + 1]).astype(np.int64)
        counts += np.bincount((np.frexp(degrees)[1] + 1) // 2, minlength=len(counts))
        for _ in range(min(_HUBS, len(degrees))):
            node = int(degrees.argmax())
            hubs.append((-int(degrees[node]), first + node))
            degrees[node] = -1
    return counts, [node for degree, node in sorted(hubs)[:_HUBS] if degree]


def _options(query: SearchOptions) -> Iterator[tuple[str, object]]:
    kinds = query.allow
    edges = {"out": "edges forward", "in": "edges backward", "both": "edges both ways"}[query.direction]
    if kinds is not None:
        edges += f", of kind {listed(sorted(kinds, key=str), len(kinds))}" if kinds else ", of no kind"
    yield "follows", edges
    yield "pattern", query.pattern and mono(visible(query.pattern, 200))
    yield "matches", " with ".join(listed(kinds, len(kinds)) for kinds in query.matched or ())
    yield "avoids", listed(query.avoid, len(query.avoid))
    yield "targets", listed(query.targets, len(query.targets))
    yield "strategy", query.strategy


def _levels(result: BfsResult, chosen: int | None) -> Markup:
    """A row per level or, for a deep search, per run of levels."""
    frame = result.per_level()
    frontiers, strategies = frame.frontier.to_numpy(), frame.strategy.dropna().to_numpy()
    times = frame.device_ms.dropna().to_numpy() if "device_ms" in frame else None
    step = ceil_div(len(frontiers), _MOST_LEVEL_ROWS)
    runs = list(pairwise([*range(0, len(frontiers), step), len(frontiers)]))
    nodes = [int(frontiers[first:end].sum()) for first, end in runs]

    def row(first: int, end: int, count: int) -> Iterator[object]:
        here = chosen is not None and first <= chosen < end
        yield tag("b", "", "▸ ", _span(first, end - 1)) if here else _span(first, end - 1)
        yield bar(count, max(nodes), f"{count:,}", PURPLE if here else BLUE, 240)
        yield ", ".join(dict.fromkeys(map(str, strategies[first:end])))
        if times is not None:
            yield figure(times[first:end].sum())

    header = ">level|nodes|strategy" if times is None else ">level|nodes|strategy|>ms"
    body = table(header, (row(*run, count) for run, count in zip(runs, nodes, strict=True)), len(runs), len(runs))
    method = f"{time_name(result.device)}, from the last profile. Levels in one dispatch share its time equally."
    return body if times is None else body + line(muted(method))
