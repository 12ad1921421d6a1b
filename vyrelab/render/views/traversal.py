"""Views of graphs, searches and launch plans. They run no kernel, though a search's downloads its levels."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from vyrelab.errors import DeviceError
from vyrelab.ir.index import ceil_div
from vyrelab.render import blocks, networks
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
_MOST_NAMED, _MOST_NAMES = 1 << 24, 24  # nodes in a graph whose search names them; names in a row
_NAMES_WIDTH, _NOTE_WIDTH, _LONGEST_NOTE = 120, 240, 4000  # in characters


def csr_graph(graph: CsrGraph) -> Markup:
    """A small graph is drawn, and a large one summed up."""
    title = f"{counted(graph.node_count, 'node')}, {counted(graph.edge_count, 'arc')}"
    badges = [badge("directed" if graph.directed else "undirected", BLUE)]
    if not graph.node_count:
        return card("Graph", "empty", badges, line("It has no nodes."), _origin(graph))
    body = _drawn(graph, title) if networks.is_small(graph) else _summed_up(graph)
    more = "graph.to_pandas()", "graph.find(text)", "graph.neighbors(label)", "vl.bfs(graph, source)"
    return card("Graph", title, badges, body, _origin(graph), hints(*more))


def bfs_result(result: BfsResult, level: int | None = None) -> Markup:
    has_levels = result.strategy != "forward_or_changed"
    headline = {"nodes reached": f"{result.reached_count:,} of {result.graph.node_count:,}"}
    if has_levels:
        headline["depth"] = f"{result.depth:,}"
    headline["steps"] = f"{result.iterations:,}"
    sources, reached = listed(result.sources, len(result.sources), 3), _reached(result)
    more = ("result.per_level()", "result.path_to(label)") if has_levels else ()
    names = None if has_levels or reached is None else _named(result.graph, reached)
    return card(
        "Search",
        f"from {sources or 'no node'}",
        [search_status(result), where(result.device)],
        figures(headline),
        None if result.converged else line(f"It was {result.status}."),
        notes(*_options(result.options), ("device", result.device), ("reached", names)),
        _levels(result, reached, level) if has_levels else None,
        hints("result.to_frame()", *more, "result.subgraph()", "result.profile()"),
    )


def search_status(result: BfsResult) -> Markup:
    if result.converged:
        return verdict(True, "complete")
    cut_short = result.iterations == result.options.max_iters
    return badge("incomplete", AMBER) if cut_short else verdict(True, "found every target")


def batch_result(batch: BatchResult) -> Markup:
    """A query is answered if it ran to its end, or found every target."""
    reached, steps, wanted = batch.reached_counts, batch.iterations, len(batch.options.targets)
    answered, shown = batch.converged, range(min(len(batch), _MOST_QUERIES))
    columns: dict[str, list[object]] = {">query": list(shown)}
    columns["sources"] = [mono(listed(sources, len(sources), 3)) for sources in map(batch.sources_of, shown)]
    if any(own := [_own_options(batch.options_of(k), batch.options) for k in shown]):
        columns["its own options"] = list(own)
    most = reached.max(initial=0)
    columns["reached"] = [bar(reached[k], most, f"{reached[k]:,}") for k in shown]
    headline = {"nodes": f"{batch.graph.node_count:,}"}
    if len(batch):
        headline |= {"reached, median": f"{np.median(reached):,.0f}", "reached, most": f"{most:,}"}
    if wanted:
        found = batch.reached[:, ~batch.columns.duplicated()].sum(axis=1)
        answered = answered | (found == wanted)
        columns[">targets found"] = [f"{found[k]:,} of {wanted:,}" for k in shown]
        headline["found every target"] = f"{int((found == wanted).sum()):,} of {len(batch):,}"
    columns[">steps"] = [steps[k] for k in shown]
    columns["complete"] = ["yes" if answered[k] else "cut short" for k in shown]
    unfinished = int((~answered).sum())
    status = badge(f"{unfinished:,} incomplete", AMBER) if unfinished else verdict(True, "complete")
    return card(
        "Batch",
        counted(len(batch), "query", "queries"),
        [status, *dict.fromkeys(map(where, batch.devices))],
        figures(headline),
        notes(*_options(batch.options), ("device", join(*batch.devices, between="; "))),
        table("|".join(columns), zip(*columns.values(), strict=True), len(batch), _MOST_QUERIES),
        line(muted("A query ends at the level of its last target, and counts no further.")) if wanted else None,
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


def _drawn(graph: CsrGraph, title: str) -> Markup:
    """The picture and, as it shortens names and cannot be copied from, the same as a table."""
    pairs = {pair: edges for pair, edges in networks.edges_of(graph).items() if graph.directed or pair[0] <= pair[1]}
    rows = (
        (*(mono(visible(graph.labels[node], 120)) for node in pair), networks.edge_names(edges, 6, 48))
        for pair, edges in pairs.items()
    )
    listing = table("source|target|kinds", rows, len(pairs))
    picture = blocks.image(lambda: networks.picture(graph, pairs), f"A graph of {title}")
    return join(picture, blocks.folded("Its edges", listing) if pairs else None)


def _summed_up(graph: CsrGraph) -> Markup:
    counts, hubs = _degrees(graph)
    bands = [(k, count) for k, count in enumerate(counts.tolist()) if count]
    spread = ((_span(4**k // 4, 4**k - 1), bar(count, counts.max(), f"{count:,}")) for k, count in bands)

    def hub(node: int) -> tuple[object, ...]:
        successors = graph.targets[graph.offsets[node] : graph.offsets[node + 1]]
        names = listed(graph.labels[successors[:3]], len(successors), 3)
        return mono(visible(graph.labels[node], 48)), f"{len(successors):,}", names

    return join(
        figures({"mean degree": figure(graph.edge_count / graph.node_count), "in memory": size(graph.nbytes)}),
        notes(
            ("kinds of edge", listed(graph.kinds, len(graph.kinds), 12)),
            ("call sites", f"{len(graph.sites):,}" if len(graph.sites) else ""),
        ),
        blocks.beside(
            table(">out-degree|nodes", spread, len(bands)), table("busiest node|>arcs|to", map(hub, hubs), len(hubs))
        ),
    )


def _origin(graph: CsrGraph) -> Markup:
    """How it was read. A note is given whole, as it may end with what to do, but a long one is folded."""

    def note(text: str) -> object:
        whole = tag("span", "word-break:break-word", Markup.escape(visible(text, _LONGEST_NOTE)))
        return whole if len(text) <= _NOTE_WIDTH else blocks.folded(f"{text[: _NOTE_WIDTH // 3]}…", whole)

    pairs = [(visible(heading, 32), note(text)) for heading, text in graph.origin.items() if text]
    return notes(*pairs) if pairs else Markup()


def _reached(result: BfsResult) -> NDArray[np.intp] | None:
    """The nodes reached, unless there are too many to download for a view, or the device has lost them."""
    with suppress(DeviceError):
        return np.flatnonzero(result.reached) if result.graph.node_count <= _MOST_NAMED else None
    return None


def _named(graph: CsrGraph, nodes: NDArray[np.intp]) -> Markup:
    """As many of the nodes as fill a line or two."""
    names = [visible(label, 48) for label in graph.labels[nodes[:_MOST_NAMES]].tolist()]
    fitting = sum(end <= _NAMES_WIDTH for end in accumulate(len(name) + 2 for name in names))
    rest = muted(f" and {len(nodes) - fitting:,} more") if len(nodes) > fitting else None
    return join(mono(", ".join(names[:fitting])), rest)


def _own_options(own: SearchOptions, shared: SearchOptions) -> str:
    """What sets a query apart from the rest of its batch, but for its sources."""
    kinds = "every kind" if own.allow is None else listed(sorted(own.allow, key=str), len(own.allow)) or "no kind"
    parts = [] if own.allow == shared.allow else [f"follows {kinds}"]
    if not own.avoid.equals(shared.avoid):
        parts.append(f"avoids {listed(own.avoid, len(own.avoid), 3) or 'nothing'}")
    return "; ".join(parts)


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


def _levels(result: BfsResult, reached: NDArray[np.intp] | None, chosen: int | None) -> Markup:
    """A row per level or, for a deep search, per run of levels."""
    frame = result.per_level()
    frontiers, strategies = frame.frontier.to_numpy(), frame.strategy.dropna().to_numpy()
    times = frame.device_ms.dropna().to_numpy() if "device_ms" in frame else None
    step = ceil_div(len(frontiers), _MOST_LEVEL_ROWS)
    runs = list(pairwise([*range(0, len(frontiers), step), len(frontiers)]))
    nodes = [int(frontiers[first:end].sum()) for first, end in runs]
    levels = None if reached is None else result.levels[reached]

    def row(first: int, end: int, count: int) -> Iterator[object]:
        here = chosen is not None and first <= chosen < end
        yield tag("b", "", "▸ ", _span(first, end - 1)) if here else _span(first, end - 1)
        yield bar(count, max(nodes), f"{count:,}", PURPLE if here else BLUE, 96)
        if reached is not None and levels is not None:
            yield _named(result.graph, reached[(first <= levels) & (levels < end)])
        yield ", ".join(dict.fromkeys(map(str, strategies[first:end])))
        if times is not None:
            yield figure(times[first:end].sum())

    header = f">level|nodes{'' if reached is None else '|reached'}|strategy{'' if times is None else '|>ms'}"
    body = table(header, (row(*run, count) for run, count in zip(runs, nodes, strict=True)), len(runs), len(runs))
    method = f"{time_name(result.device)}, from the last profile. Levels in one dispatch share its time equally."
    return body if times is None else body + line(muted(method))
