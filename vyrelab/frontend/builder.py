"""Program graphs made by hand."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vyrelab.errors import InputError, InputTypeError, UnknownNameError
from vyrelab.frontend.kernel.decorator import Counts, KernelFunction, as_program, launch_grid
from vyrelab.frontend.kernel.vocabulary import as_shape, required_type
from vyrelab.frontend.source import caller_source
from vyrelab.ir.check_dataflow import check_value
from vyrelab.ir.dataflow import Lifetime, Node, Value
from vyrelab.ir.graph import ProgramGraph, check_graph
from vyrelab.ir.program import Kernel, Program
from vyrelab.ir.types import BASIC, DTYPES, DType

Size = int | Sequence[int | None] | None


class GraphBuilder:
    """A program graph made by hand: declare values, then add nodes in the order that they run.

    Running a cell again needs a new builder.

    >>> import vyrelab as vl
    >>> from vyrelab import lang as k
    >>> @vl.kernel
    ... def double(x: k.Read[k.f32], out: k.Write[k.f32]):
    ...     i = k.invocation_id()
    ...     out[i] = 2 * x[i]
    >>> builder = vl.GraphBuilder()
    >>> x, y, z = builder.input("x", k.f32, 256), builder.temporary("y", k.f32, 256), builder.output("z", k.f32, 256)
    >>> builder.add(double, {"x": x}, {"out": y})
    'double'
    >>> builder.add(double, {"x": y}, {"out": z}, name="again")
    'again'
    >>> print(builder.build())
    invocation x: f32[256]
    y: f32[256] = double(x) grid(4, 1, 1)
    output z: f32[256] = again(y) grid(4, 1, 1)
    """

    def __init__(self, name: str = "graph") -> None:
        self._name = _text(name)
        self._values: dict[str, Value] = {}
        self._nodes: dict[str, Node] = {}
        self._temporaries: set[str] = set()

    def input(self, name: str, dtype: Any, shape: Size) -> Value:
        """An array that the caller passes to each run. Its lifetime is "invocation"."""
        return self._declare(name, dtype, shape, "invocation")

    def constant(self, name: str, dtype: Any, shape: Size) -> Value:
        """An array that the caller passes and that nothing may write, such as weights."""
        return self._declare(name, dtype, shape, "constant")

    def temporary(self, name: str, dtype: Any, shape: Size) -> Value:
        """An array that one node passes to others. Its lifetime is "invocation"."""
        value = self._declare(name, dtype, shape, "invocation")
        self._temporaries.add(name)
        return value

    def output(self, name: str, dtype: Any, shape: Size) -> Value:
        """An array that each run returns."""
        return self._declare(name, dtype, shape, "output")

    def retained(self, name: str, dtype: Any, shape: Size, succeeds: Value | str | None = None) -> Value:
        """State that stays on the device. With `succeeds`, it takes that state's place in the next run."""
        return self._declare(name, dtype, shape, "retained", None if succeeds is None else self._known_name(succeeds))

    def add(
        self,
        program: Program | KernelFunction,
        inputs: Mapping[str, Value | str],
        outputs: Mapping[str, Value | str],
        *,
        grid: Counts | None = None,
        name: str | None = None,
    ) -> str:
        """Add a node, and give its name. `inputs` and `outputs` map buffer names to values.

        A read_write buffer in both is updated from one value into the other. `grid` counts workgroups; the default
        has an invocation for each element of the largest buffer. A kernel takes its missing sizes from the values.
        """
        reads, writes = self._bound(inputs), self._bound(outputs)
        if isinstance(program, KernelFunction):
            bound = {buffer: self._values[value] for buffer, value in (writes | reads).items()}
            sizes = {buffer: value.shape for buffer, value in bound.items() if value.count is not None}
            for parameter in program.parameter_shapes:
                if parameter not in bound:
                    cause = f"Parameter {parameter} of kernel {program.name} is bound to no value."
                    raise InputError(cause, "Add it to the inputs or the outputs.")
            program = program.program(**sizes)
        program = as_program(program)
        name = self._unused(program.name) if name is None else _text(name)
        if name in self._nodes:
            raise InputError(f"There is already a node named {name!r}.", "Use another name, or a new GraphBuilder.")
        kernel = Kernel(program, launch_grid(program, grid))
        self._nodes[name] = Node(name, kernel, reads, writes, source=caller_source())
        return name

    def build(self) -> ProgramGraph:
        """The graph so far, checked."""
        graph = ProgramGraph(tuple(self._values.values()), tuple(self._nodes.values()), self._name)
        check_graph(graph)
        for value in graph.flow.unproduced:
            if value.lifetime == "output" or value.name in self._temporaries:
                cause = f"No node produces {value.name!r}."
                raise InputError(cause, "Add it to a node's outputs, or declare it as an input.")
        return graph

    def __repr__(self) -> str:
        return f"<GraphBuilder {self._name}: {len(self._nodes)} nodes, {len(self._values)} values>"

    def _declare(self, name: str, dtype: Any, shape: Size, lifetime: Lifetime, succeeds: str | None = None) -> Value:
        if _text(name) in self._values:
            raise InputError(f"There is already a value named {name!r}.", "Use another name, or a new GraphBuilder.")
        extents = None
        if shape is not None:
            given = shape if isinstance(shape, Sequence) else [shape]
            extents = tuple(None if n is None else as_shape((n,))[0] for n in given)
        value = Value(name, _type_named(dtype), extents, lifetime, succeeds)
        check_value(value)
        self._values[name] = value
        return value

    def _known_name(self, value: Value | str) -> str:
        name = value.name if isinstance(value, Value) else value
        if not isinstance(name, str):
            fix = "Declare it with input() or constant(), and pass the array when the plan runs."
            raise InputTypeError(f"Expected a value or its name, got {type(value).__name__}.", fix)
        if name not in self._values:
            raise UnknownNameError(f"This builder has no value {name!r}.", "Declare it first, with input() or its kin.")
        return name

    def _bound(self, bindings: Mapping[str, Value | str]) -> dict[str, str]:
        if not isinstance(bindings, Mapping):
            raise InputTypeError(f"Expected a dict, got {type(bindings).__name__}.", 'Write {"buffer": value, ...}.')
        return {_text(buffer): self._known_name(value) for buffer, value in bindings.items()}

    def _unused(self, stem: str) -> str:
        name, number = stem, len(self._nodes)
        while name in self._nodes:
            name, number = f"{stem}_{number}", number + 1
        return name


def _text(name: str) -> str:
    if not isinstance(name, str):
        raise InputTypeError(f"A name must be a str, not {type(name).__name__}.", "Give a str.")
    return name


def _type_named(dtype: Any) -> DType:
    if isinstance(dtype, str):
        return DTYPES[dtype] if dtype in BASIC else required_type(np.sctypeDict.get(dtype, dtype))
    return required_type(dtype)
