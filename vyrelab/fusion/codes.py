"""Every reason that a fusion can be refused, or a call broken in two. A released code never changes its meaning."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from vyrelab.errors import InputTypeError
from vyrelab.ir.dataflow import Node
from vyrelab.ir.limits import Limits

Category = Literal["correctness", "device limit", "policy"]


class Code(NamedTuple):
    category: Category
    meaning: str
    fix: str
    numpy_fix: str = ""  # for one who wrote NumPy, where the other speaks of kernels


UNKNOWN_MEMBER = "MKL001_UNKNOWN_GRAPH_MEMBER"
NOT_PRODUCER_CONSUMER = "MKL002_NOT_PRODUCER_CONSUMER"
LIFECYCLE_BOUNDARY = "MKL003_LIFECYCLE_BOUNDARY"
MULTIPLE_CONSUMERS = "MKL004_MULTIPLE_CONSUMERS"
WORKGROUP_MISMATCH = "MKL005_WORKGROUP_MISMATCH"
SYNCHRONIZATION_BOUNDARY = "MKL006_SYNCHRONIZATION_BOUNDARY"
DEPENDENCY_CYCLE = "MKL007_DEPENDENCY_CYCLE"
NEEDS_GRID_SYNC = "VL101_NEEDS_GRID_SYNC"
LOOP_BOUNDARY = "VL102_LOOP_BOUNDARY"
TOO_MANY_BUFFERS = "VL110_TOO_MANY_BUFFERS"
WORKGROUP_MEMORY = "VL111_WORKGROUP_MEMORY"
KERNEL_TOO_LARGE = "VL112_KERNEL_TOO_LARGE"
DIFFERENT_DOMAINS = "VL120_DIFFERENT_DOMAINS"
NOT_PROFITABLE = "VL121_NOT_PROFITABLE"
LONG_KERNEL = "VL122_LONG_KERNEL"
FORBIDDEN = "VL123_FORBIDDEN"
FUSION_OFF = "VL124_FUSION_OFF"
PARTITIONED = "VL125_PARTITIONED"
CONFLICT_ELSEWHERE = "VL126_CONFLICT_ELSEWHERE"
VALUE_NEEDED = "VL130_VALUE_NEEDED"
HOST_CALL = "VL131_HOST_CALL"
LONG_TRACE = "VL132_LONG_TRACE"

CODES = {
    UNKNOWN_MEMBER: Code(
        "correctness",
        "One of the nodes, or the value, is not in the graph.",
        "Use a name or a position from graph.nodes and graph.values.",
    ),
    NOT_PRODUCER_CONSUMER: Code(
        "correctness",
        "The value does not flow from the first node to the second.",
        "Name the value's producer first and one of its consumers second, as in graph.edges.",
    ),
    LIFECYCLE_BOUNDARY: Code(
        "policy",
        "The value outlives the run, so it must be written to memory.",
        "Return or retain it only if you need it. The extended rules store it and fuse too, where the shapes allow.",
    ),
    MULTIPLE_CONSUMERS: Code(
        "policy",
        "Another node reads the value too, so it must be written to memory.",
        "Compute it once for each consumer. The extended rules share it, where the shapes allow.",
    ),
    WORKGROUP_MISMATCH: Code(
        "correctness",
        "The two programs have different workgroup sizes, and one kernel has only one.",
        "Give both the same size. The extended rules resize a program that cannot tell.",
    ),
    SYNCHRONIZATION_BOUNDARY: Code(
        "policy",
        "One of the programs holds a barrier.",
        "Remove the barrier. The extended rules fuse across workgroup barriers, and so across reductions.",
        'Use rules="extended", which fuses across the barrier inside a reduction, a scan or a product.',
    ),
    DEPENDENCY_CYCLE: Code(
        "correctness",
        "A kernel outside the pair needs the first and is needed by the second, so it must run between them.",
        "Remove what keeps that kernel from fusing, so that all three can join.",
    ),
    NEEDS_GRID_SYNC: Code(
        "correctness",
        "The consumer reads what another workgroup may write. In one dispatch, they would race.",
        "Have each invocation read only what its own workgroup wrote, or accept the second dispatch.",
        "Accept the second kernel, or have each row need only itself, as keepdims=True does after a reduction.",
    ),
    LOOP_BOUNDARY: Code(
        "correctness",
        "One of the two is a loop, whose kernels run once for each step.",
        "Move the work into the step if it belongs to every step. A loop's own kernels are in its group's plan.",
    ),
    TOO_MANY_BUFFERS: Code(
        "device limit",
        "The fused kernel would bind more storage buffers than the device allows.",
        "Stack arrays of one shape into one, or plan with limits=vl.device().limits.",
    ),
    WORKGROUP_MEMORY: Code(
        "device limit",
        "The fused kernel would need more workgroup memory than the device has.",
        "Use smaller workgroup arrays, or plan with limits=vl.device().limits.",
        "Plan with limits=vl.device().limits, or with a smaller workgroup_size=.",
    ),
    KERNEL_TOO_LARGE: Code(
        "device limit",
        "The fused kernel would be more code than a driver compiles reliably.",
        "Accept the split: at this size it costs little.",
    ),
    DIFFERENT_DOMAINS: Code(
        "policy",
        "The two sides run over different shapes or reduce along different axes, so no one loop serves both.",
        "Give the results one shape, or reduce along the same axes.",
    ),
    NOT_PROFITABLE: Code(
        "policy",
        "The cost model expects the fused kernel to be slower, usually because it recomputes a value many times.",
        "Measure it with plan.price, and pass force= if the model is wrong.",
    ),
    LONG_KERNEL: Code(
        "policy",
        "The kernel is already so long that more fusion would add more compile time than it saves.",
        "Pass force= if the plan will run often enough to pay for it.",
    ),
    FORBIDDEN: Code("policy", "Fusing would join a pair that was forbidden.", "Take the pair out of forbid=."),
    FUSION_OFF: Code("policy", 'The plan was made with rules="none".', 'Use rules="extended".'),
    PARTITIONED: Code("policy", "The given partition keeps the two apart.", "Put both in one part."),
    CONFLICT_ELSEWHERE: Code(
        "policy",
        "Two other nodes cannot share a kernel, and this edge is only where the cut between them fell.",
        "Pass force= to move the cut. plan.explain says where else it could fall, and at what price.",
    ),
    VALUE_NEEDED: Code(
        "correctness",
        "Python needs a value, so the graph so far runs, and Python waits for it.",
        "Write np.where for an `if`, vl.loop with until= for a `while`, and a mask for a length that depends on data.",
    ),
    HOST_CALL: Code(
        "correctness",
        "A call or a type has no kernel, so its arrays go to the host, and NumPy or SciPy does the work there.",
        "Write it with the calls in docs/numpy.md or as a @vl.kernel, or move it out of a function that runs often.",
    ),
    LONG_TRACE: Code(
        "correctness",
        "Python loops have unrolled into more operations than one graph holds, so the graph so far runs.",
        "Write the loop with vl.loop, or work on whole arrays rather than elements.",
    ),
}
VYRE = tuple(code for code in CODES if code.startswith("MKL"))


@dataclass(frozen=True)
class Rejection:
    """What a rule returns to refuse a merge. A code of your own counts as policy, so `force` can overrule it.

    >>> Rejection("MY001_TOO_WIDE", "The kernel would have three outputs.").category
    'policy'
    """

    code: str
    reason: str = ""
    fix: str = ""

    def __post_init__(self) -> None:
        if not all(isinstance(part, str) for part in (self.code, self.reason, self.fix)):
            raise InputTypeError(
                f"{self} holds something other than text.", 'Write vl.Rejection("MY001_NAME", "Why.").'
            )
        if known := CODES.get(self.code):
            object.__setattr__(self, "reason", self.reason or known.meaning)
            object.__setattr__(self, "fix", self.fix or known.fix)

    @property
    def category(self) -> Category:
        return CODES[self.code].category if self.code in CODES else "policy"

    def addressed_to(self, nodes: Iterable[Node]) -> Self:
        """With the fix for whoever wrote these nodes."""
        known = CODES.get(self.code)
        wrote_numpy = known and self.fix == known.fix and all(node.op for node in nodes)
        return replace(self, fix=known.numpy_fix) if known and known.numpy_fix and wrote_numpy else self


@dataclass(frozen=True)
class Conflict(Rejection):
    """A refusal whose cause lies between two `nodes` that are not both its edge's."""

    nodes: tuple[int, int] = (0, 0)
    facts: str = ""  # the reason, without the words that name the two

    @property
    def category(self) -> Category:
        return "policy"


def past_workgroup_memory(nbytes: int, limits: Limits) -> Rejection | None:
    reason = f"It would need {nbytes:,} bytes of workgroup memory, and the limit is {limits.workgroup_bytes:,}."
    return Rejection(WORKGROUP_MEMORY, reason) if nbytes > limits.workgroup_bytes else None


def as_reason(facts: str) -> str:
    """Facts as a sentence, in which names keep their case."""
    return (facts[0].upper() + facts[1:] if facts.startswith(("the ", "it ", "its ", "one ")) else facts) + "."
