"""Which buffers a piece of a program may write."""

from collections.abc import Iterable

from vyrelab.ir import syntax as ir
from vyrelab.ir.walk import Element, walk

UNKNOWN = (ir.Opaque, ir.OpaqueValue, ir.Call)  # these may do anything


def target_of(element: Element) -> str | None:
    """The buffer that this element itself writes."""
    match element:
        case ir.Store() | ir.Atomic() | ir.AllReduce() | ir.Broadcast():
            return element.buffer
        case ir.AsyncLoad() | ir.AsyncStore():
            return element.destination
        case ir.AllGather() | ir.ReduceScatter():
            return element.output
    return None


def written_buffers(root: Element | Iterable[Element]) -> set[str]:
    """The buffers that are visibly written, leaving aside what the UNKNOWN kinds may do."""
    return {name for element in walk(root) if (name := target_of(element)) is not None}
