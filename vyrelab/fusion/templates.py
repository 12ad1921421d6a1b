"""One kernel for all the groups that differ only in their values and their numbers, as a Python loop's steps do.

Where many differ in an offset or a literal, the kernel is given it as an immediate.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from vyrelab.codegen.footprint import operation, result_of
from vyrelab.codegen.launches import Launches
from vyrelab.fusion.array_group import ArrayGroup
from vyrelab.fusion.groups import Group
from vyrelab.ir.array_op import Operand
from vyrelab.ir.dataflow import Node
from vyrelab.ir.index import Index, axis
from vyrelab.ir.numbers import offsets, outline, reading_literals, with_offsets, without_offsets, words_of
from vyrelab.ir.types import LANES, U32

FEW_VARIANTS = 3  # which keep their numbers, for the driver to fold
MOST_IMMEDIATES = 28  # of the 32 words that Vulkan guarantees


class Instance(NamedTuple):
    """A kernel as one group runs it: the group's `values` by the kernel's names for them, and its `numbers`."""

    kernel: Launches
    values: Mapping[str, str]
    numbers: tuple[tuple[str, int], ...] = ()


class _Member(NamedTuple):
    group: Group
    values: list[str]  # in order of appearance
    numbers: tuple[int, ...]  # for each node, its offsets and then the words of its literals


def instances(groups: Sequence[Group]) -> dict[Group, Instance]:
    """What each of these groups runs. None is a loop."""
    families: dict[Hashable, list[_Member]] = {}
    found = {}
    for group in groups:
        if isinstance(inner := group._inner, ArrayGroup):
            key, member = _described(group, inner)
            families.setdefault(key, []).append(member)
        else:
            found[group] = Instance(group._launches, {buffer.name: buffer.name for buffer in group.program.buffers})
    for members in families.values():
        found.update(_instances(members))
    return found


def _described(group: Group, inner: ArrayGroup) -> tuple[Hashable, _Member]:
    """All that a group's kernel depends on but its names and numbers, and those."""
    ids: dict[str, int] = {}
    made: set[str] = set()
    key: list[Hashable] = [inner.footprint.threads, inner.in_place]
    numbers: list[int] = []
    for node in inner.nodes:
        (op, literals), name = outline(operation(node)), result_of(node)
        inside = [bool(each.buffer) and node.inputs[each.buffer or ""] in made for each in op.operands]
        starts = offsets(op)
        # An offset into a value in registers decides which of its elements are computed.
        key += without_offsets(op), *(start for start, is_inside in zip(starts, inside, strict=False) if is_inside)
        key += (ids.setdefault(value, len(ids)) for value in (*node.inputs.values(), name))
        key += name in inner.stored, name in inner.pinned, op.may_fail and node.source
        numbers += starts
        numbers += (word for literal in literals for word in words_of(literal))
        made.add(name)
    return tuple(key), _Member(group, list(ids), tuple(numbers))


def _instances(members: list[_Member]) -> Iterator[tuple[Group, Instance]]:
    variants: dict[tuple[int, ...], _Member] = {}
    for member in members:
        variants.setdefault(member.numbers, member)
    if len(variants) > FEW_VARIANTS:
        first, parameters = members[0], _Parameters(list(variants))
        inner = first.group._inner
        assert isinstance(inner, ArrayGroup)
        template = replace(inner, nodes=[parameters.given_to(node) for node in inner.nodes])
        if len(parameters.names) <= MOST_IMMEDIATES and template.keeps_its_layout:
            kernel = template.launches(template.kernel(first.group.name))
            numbers = dict(zip(variants, zip(*parameters.names, strict=True), strict=True))
            for group, values, own in members:
                named = tuple(zip(parameters.names.values(), numbers[own], strict=True))
                yield group, Instance(kernel, dict(zip(first.values, values, strict=True)), named)
            return
    for group, values, own in members:
        yield group, Instance(variants[own].group._launches, dict(zip(variants[own].values, values, strict=True)))


class _Parameters:
    """The immediates that stand for numbers that vary. `names` has one for each distinct series of values."""

    def __init__(self, variants: list[tuple[int, ...]]) -> None:
        self._series = zip(*variants, strict=True)
        self.names: dict[tuple[int, ...], str] = {}

    def given_to(self, node: Node) -> Node:
        """The next node, with parameters for its numbers."""
        op = operation(node)
        moved = with_offsets(op, [self._offset(next(self._series)) for _ in offsets(op)])
        words = []
        for literal in outline(op).literals:
            own = [next(self._series) for _ in words_of(literal)]
            varies = any(len(set(series)) > 1 for series in own)
            words.append([Operand(None, U32, 0, self._named(series)) for series in own if varies])
        return replace(node, op=reading_literals(moved, words))

    def _offset(self, series: tuple[int, ...]) -> Index:
        least = min(series)
        step = 1 if any((each - least) % LANES for each in series) else LANES  # so that vectors stay aligned
        return self._named(tuple((each - least) // step for each in series)) * step + least

    def _named(self, series: tuple[int, ...]) -> Index:
        if len(set(series)) == 1:
            return Index((), series[0])
        return axis(self.names.setdefault(series, f"number#{len(self.names)}"), max(series) + 1)
