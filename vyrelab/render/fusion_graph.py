"""A plan's picture: its kernels as frames, its refused edges with their codes, and its repeats folded.

A part's key is a letter and a position: "k" in the plan's groups, "n" in the graph's nodes, or "e" in its edges. A fold
has the key of the first thing in it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from vyrelab.fusion.groups import Group
from vyrelab.fusion.plan import Plan
from vyrelab.ir.graph import ProgramGraph
from vyrelab.render import diagrams
from vyrelab.render.diagrams import MOST_BOXES, NAME_WIDTH, Boxed
from vyrelab.render.dot import Arrow, Box, Cluster, Diagram
from vyrelab.render.folding import Fold, outline, span
from vyrelab.render.palette import AMBER, BLUE, GREEN, GREY, RED
from vyrelab.runtime.profile import Profile
from vyrelab.wording import counted, dispatches, figure, listed, short_code, time_name, visible

_MOST_OPERATIONS, _NOTE_WIDTH = 3, 40
_MORE_KERNELS = 3  # times as many where the picture can be panned


@dataclass(frozen=True)
class Focus:
    """What an explorer is looking at. Nodes and edges are positions in the graph.

    The `nodes` are drawn whatever else is folded, and so are the ends of the `edge` and its conflict, which is the only
    one marked. `was` tells what became of some edges in another plan.
    """

    nodes: Sequence[int] = ()
    edge: int | None = None
    refusals_only: bool = False
    was: Mapping[int, str] = field(default_factory=dict)


def fusion_graph(plan: Plan, profile: Profile | None, most: int = MOST_BOXES, focus: Focus | None = None) -> Diagram:
    """The picture, with the profile's times if there is one. With a `focus`, it is also coloured by them.

    Past `most` nodes, repeats are folded and the largest kernels close up into one box each. Past `most` kernels, the
    rest are one fold too.
    """
    return _Drawing(plan, profile, most, focus).diagram()


def with_loops(subject: Plan | ProgramGraph, most: int) -> Diagram:
    """The picture for a file, in which a step of each loop hangs from the loop's box."""
    steps: dict[int, Plan | ProgramGraph]
    if isinstance(subject, Plan):
        graph, whole = subject.graph, fusion_graph(subject, subject.last_profile, most)
        steps = {group.positions[0]: group.plan for group in subject.groups if group.plan}
    else:
        graph, whole = subject, diagrams.dataflow(subject, most)
        steps = {position: node.loop.body for position, node in enumerate(graph.nodes) if node.loop}
    drawn = {box.id for box in whole.every_box}
    steps = {position: step for position, step in steps.items() if f"n{position}" in drawn}
    for position, step in steps.items():
        inner = with_loops(step, max(2, most // len(steps)))
        whole = _hung(whole, f"n{position}", inner, visible(graph.nodes[position].name, NAME_WIDTH))
    return whole


def kernel_name(position: int, group: Group) -> str:
    """Both names that a kernel goes by."""
    return f"kernel {position}: {visible(group.name, 2 * NAME_WIDTH)}"


class _Drawing:
    def __init__(self, plan: Plan, profile: Profile | None, most: int, focus: Focus | None) -> None:
        self.plan, self.graph, self.profile, self.most = plan, plan.graph, profile, most
        self.focus, self.is_explored = focus or Focus(), focus is not None
        self.is_large = len(plan.graph.nodes) > most
        self.times = [kernel.device_ms for kernel in profile.kernels] if profile else []
        self.kernel_of = {position: k for k, group in enumerate(plan.groups) for position in group.positions}
        chosen = [] if self.focus.edge is None else [self.focus.edge]
        self.conflicts = self._conflicts(chosen if focus else range(len(plan.decisions)))
        self.kept = list(self.focus.nodes)
        if chosen:
            self.kept += [*self.graph.edges[chosen[0]][:2], *self.conflicts]
        hides_fused = self.focus.refusals_only
        self.edges = [k for k, each in enumerate(plan.decisions) if k in chosen or not (hides_fused and each.fused)]

    def diagram(self) -> Diagram:
        if not self.plan.groups:
            return Diagram([], [], caption=["There are no kernels."])
        groups, kept = self.plan.groups, {self.kernel_of[position] for position in self.kept}
        parts = outline(self._looks(), kept, self.most * (_MORE_KERNELS if self.is_explored else 1), self.is_large)
        insides = self._insides([part for part in parts if not isinstance(part, Fold)], self.most - len(parts), kept)
        ids, clusters = dict[int, str](), []
        alone = {self.graph.nodes[held[0]].name for boxed in insides.values() for _, held in boxed if len(held) == 1}
        for part in parts:
            held = [position for k in span(part) for position in groups[k].positions]
            boxed = [(self._fold_box(part), held)] if isinstance(part, Fold) else insides[part]
            ids |= {position: box.id for box, positions in boxed for position in positions}
            if boxed:
                clusters.append(self._frame(part, [self._with_conflict(*each, alone) for each in boxed]))

        between: dict[tuple[str, str], list[int]] = defaultdict(list)
        for k in self.edges:
            producer, consumer, _ = self.graph.edges[k]
            if ids[producer] != ids[consumer]:
                between[ids[producer], ids[consumer]].append(k)
        arrows = [self._arrow(tail, head, edges) for (tail, head), edges in between.items()]
        device = self.profile and self.profile.device
        caption = [f"{time_name(device)} on {visible(device.name, 60)}"] if device else []
        caption += ["stronger blue is slower"] if device and self.is_explored else []
        if self.focus.refusals_only:
            caption += [] if any(each.code for each in self.plan.decisions) else ["No edge is refused."]
            in_order = [pair for each in clusters for pair in pairwise(box.id for box in each.boxes)]
            return Diagram([], arrows, clusters, caption, in_order=in_order)
        return diagrams.with_values(Diagram([], arrows, clusters, caption), self.graph, ids, self.most)

    def _looks(self) -> list[tuple[object, ...]]:
        """Kernels are alike if their nodes are, and the same became of the edges into them."""
        verdicts: dict[int, list[object]] = defaultdict(list)
        for k, (edge, decision) in enumerate(zip(self.graph.edges, self.plan.decisions, strict=True)):
            verdicts[self.kernel_of[edge.consumer]].append((decision.code, self.focus.was.get(k)))
        return [(*map(diagrams.look, group.nodes), *verdicts[k]) for k, group in enumerate(self.plan.groups)]

    def _insides(self, shown: Sequence[int], room: int, kept: set[int]) -> dict[int, list[Boxed]]:
        """The boxes of each kernel: its nodes if it is kept or there is room, smallest first, and else one box."""
        wanted = {*self.kept, *(end for k in self.edges for end in self.graph.edges[k][:2])}
        insides = {}
        for k in shown:
            positions = [p for p in self.plan.groups[k].positions if p in wanted or not self.focus.refusals_only]
            insides[k] = diagrams.node_boxes(self.graph, positions, self.kept, self.most, self.is_large)
        extra = {k: max(0, len(insides[k]) - 1) for k in shown}
        if self.is_explored and sum(extra.values()) > room:  # an even overview, in which a click opens any
            room = 0
        for k in sorted(shown, key=extra.__getitem__):
            if extra[k] <= max(0, room):
                room -= extra[k]
            elif k not in kept:
                insides[k] = [(_closed(self.plan.groups[k], k), self.plan.groups[k].positions)]
        return insides

    def _frame(self, part: int | Fold, boxes: Sequence[Box]) -> Cluster:
        kernels = span(part)
        if isinstance(part, Fold):
            title = tip = _kernels(kernels)
        else:
            group = self.plan.groups[part]
            title, tip = f"kernel {part}", kernel_name(part, group)
            if group.plan or group.dispatch_count != 1:  # a loop's box tells its steps
                title += ", a loop" if group.plan else f", {dispatches(group.dispatch_count)}"
        frame = Cluster(title, boxes, GREY if isinstance(part, Fold) else BLUE, key=f"k{kernels[0]}", tip=tip)
        if not self.times:
            return frame
        times = self.times[kernels.start : kernels.stop]
        if self.is_explored:  # a fold is as its slowest kernel
            frame = replace(frame, colour=BLUE, shade=round(0.02 + 0.55 * max(times) / (max(self.times) or 1), 2))
        return replace(frame, title=f"{title}: {figure(sum(times))} ms")

    def _fold_box(self, fold: Fold) -> Box:
        nodes = counted(sum(len(self.plan.groups[k]) for k in fold.items), "node")
        title, notes = counted(len(fold.items), "more kernel"), [nodes]
        if fold.like:
            title, notes = counted(fold.turns, "more time"), [f"like {_kernels(fold.like)}", nodes]
        first = fold.items[0]
        return Box(f"g{first}", f"⋯ {title}", notes=notes, key=f"k{first}", tip=f"{_kernels(fold.items)}, folded")

    def _conflicts(self, edges: Iterable[int]) -> dict[int, dict[str, None]]:
        """For each node in the conflict of one of these edges, the names of those it is in conflict with."""
        found: dict[int, dict[str, None]] = defaultdict(dict)
        for first, second in filter(None, (self.plan.decisions[k].conflict for k in edges)):
            found[self.graph.flow.node_ids[first]][second] = found[self.graph.flow.node_ids[second]][first] = None
        return dict(found)

    def _with_conflict(self, box: Box, positions: Sequence[int], alone: set[str]) -> Box:
        """A conflict is marked if both its nodes are `alone` in their boxes."""
        others = [name for name in self.conflicts.get(positions[0], ()) if name in alone]
        if len(positions) > 1 or not others:
            return box
        note = visible(f"in conflict with {listed(others, len(others), 2)}", 48)
        return replace(box, notes=[*box.notes, note], outline=AMBER)

    def _arrow(self, tail: str, head: str, edges: Sequence[int]) -> Arrow:
        """One arrow for all the edges between two boxes. It stands for the chosen one, or else the most telling."""
        decisions, was = self.plan.decisions, self.focus.was
        first = min(edges, key=lambda k: (k != self.focus.edge, k not in was, decisions[k].fused))
        codes = dict.fromkeys(short_code(code) for k in edges if (code := decisions[k].code))
        producer, consumer, _ = self.graph.edges[first]
        label, colour = listed(codes, len(codes), 2), RED if codes else GREY
        if not codes and self.kernel_of[producer] != self.kernel_of[consumer]:
            label = "recomputed"
        if first in was:
            label, colour = f"{label}, was {was[first]}".removeprefix(", "), RED if codes else GREEN
        tip = f"{decisions[first].producer} → {decisions[first].consumer}: {decisions[first].code or 'fused'}"
        tip += f", and {counted(len(edges) - 1, 'other edge')}" if len(edges) > 1 else ""
        return Arrow(tail, head, label, colour, solid=not codes, key=f"e{first}", tip=visible(tip))


def _kernels(positions: range) -> str:
    return f"kernels {positions[0]:,} to {positions[-1]:,}" if len(positions) > 1 else f"kernel {positions[0]:,}"


def _closed(group: Group, position: int) -> Box:
    """A kernel as one box: its name, its commonest operations, and the line of the one that shapes it."""
    kinds = Counter(node.name if node.kind == "kernel" else node.kind for node in group.nodes)
    common = [f"{count:,} {name}" if count > 1 else name for name, count in kinds.most_common(_MOST_OPERATIONS)]
    notes = [", ".join([*common, "…"] if len(kinds) > len(common) else common)]
    chief = max(reversed(group.nodes), key=lambda node: not (node.op and node.op.kind == "map"))
    if chief.source and chief.source.text:
        notes.append(chief.source.text)
    title, tip = visible(group.name, NAME_WIDTH), kernel_name(position, group)
    notes = [visible(note, _NOTE_WIDTH) for note in notes]
    return Box(f"g{position}", title, counted(len(group), "node"), notes, key=f"k{position}", tip=tip)


def _hung(outer: Diagram, loop: str, inner: Diagram, title: str) -> Diagram:
    """`outer` with `inner` below its box `loop`, whose id goes in front of those of `inner`."""

    def boxes(found: Iterable[Box]) -> list[Box]:
        return [replace(box, id=loop + box.id) for box in found]

    arrows = [replace(arrow, tail=loop + arrow.tail, head=loop + arrow.head) for arrow in inner.arrows]
    arrows += [Arrow(loop, loop + box.id, "each step", BLUE) for box in inner.every_box[:1]]
    clusters = [replace(each, title=f"{title}: {each.title}", boxes=boxes(each.boxes)) for each in inner.clusters]
    caption = [*outer.caption, *(f"{title}: {text}" for text in inner.caption)]
    return Diagram([*outer.boxes, *boxes(inner.boxes)], [*outer.arrows, *arrows], [*outer.clusters, *clusters], caption)
