"""`@kernel`: a Program written as a Python function."""

from __future__ import annotations

import ast
import functools
import inspect
import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, overload

from vyrelab.errors import InputError, InputTypeError, UnknownNameError, UnsupportedError
from vyrelab.forms import Shown
from vyrelab.frontend.kernel.call import call_kernel
from vyrelab.frontend.kernel.source import KernelSource
from vyrelab.frontend.kernel.statements import Compiled, Parameter, compile_kernel
from vyrelab.frontend.kernel.vocabulary import ArrayType, Shape, as_shape, written_type
from vyrelab.ir import syntax as ir
from vyrelab.ir.check_dataflow import check_grid
from vyrelab.ir.index import ceil_div
from vyrelab.ir.program import Kernel, Program
from vyrelab.ir.walk import walk

Counts = int | Sequence[int]
_KEPT_PROGRAMS = 64


@overload
def kernel(function: Callable[..., None], /, *, workgroup_size: Counts = 64) -> KernelFunction: ...
@overload
def kernel(*, workgroup_size: Counts = 64) -> Callable[[Callable[..., None]], KernelFunction]: ...
def kernel(function: Any = None, /, *, workgroup_size: Counts = 64) -> Any:
    """Compile a function, written with `vyrelab.lang`, as the code of one invocation.

    >>> import vyrelab as vl
    >>> from vyrelab import lang as k
    >>> @vl.kernel(workgroup_size=128)
    ... def scale(x: k.Read[k.f32], by: k.f32, out: k.Write[k.f32]):
    ...     i = k.invocation_id()
    ...     out[i] = x[i] * by + 1
    >>> print(scale.program(1000))
    program scale workgroup_size(128, 1, 1):
      read x: f32[1000]
      read by: f32[1]
      write out: f32[1000]
      let by = by[0u]
      let i = invocation_id.x
      out[i] = x[i] * by + 1.0
    """
    size = as_extent(workgroup_size, "workgroup_size", least=1)
    make = functools.partial(KernelFunction, workgroup_size=size)
    return make if function is None else make(function)


class KernelFunction(Shown):
    """What `@kernel` gives. If every size is declared, it can stand wherever a Program can."""

    def __init__(self, function: Callable[..., None], workgroup_size: ir.Extent) -> None:
        if not isinstance(function, FunctionType):
            fix = "Write @vl.kernel, or @vl.kernel(workgroup_size=...), directly above a def."
            raise InputTypeError(f"A kernel is made from a function, not from {type(function).__name__}.", fix)
        functools.update_wrapper(self, function)
        self.name = function.__name__
        self.workgroup_size = workgroup_size
        self._source = KernelSource(function)
        self._parameters = _read_parameters(self._source)
        self._compiled: dict[tuple[Parameter, ...], Compiled] = {}
        if all(parameter.shape is not None for parameter in self._parameters):
            self.program()  # so that mistakes show where the kernel is defined

    @property
    def text(self) -> str:
        """The Python that it was written as."""
        first, last = self._source.function.__code__.co_firstlineno, self._source.tree.end_lineno
        return textwrap.dedent("".join(self._source.lines[first - 1 : last]))

    @property
    def parameter_shapes(self) -> dict[str, Shape | None]:
        """The declared shape of each parameter, or None where a call decides it."""
        return {parameter.name: parameter.shape for parameter in self._parameters}

    def program(self, size: Any = None, /, **sizes: Any) -> Program:
        """The Program for these sizes: a count, a shape or an array, by parameter. `size` serves for all the rest.

        >>> import vyrelab as vl
        >>> from vyrelab import lang as k
        >>> @vl.kernel
        ... def first(x: k.Read[k.i32], out: k.Write[k.i32]):
        ...     out[0] = x[0]
        >>> [buffer.count for buffer in first.program(x=(3, 4), out=1).buffers]
        [12, 1]
        """
        names = self.parameter_shapes
        if unknown := [name for name in sizes if name not in names]:
            raise UnknownNameError(f"{self.name} has no parameter {unknown[0]!r}.", f"Use: {', '.join(names)}.")
        given = {p.name: sizes.get(p.name, size if p.shape is None else p.shape) for p in self._parameters}
        if missing := [name for name in names if given[name] is None]:
            example = ", ".join(f"{name}=1024" for name in missing)
            fix = f"Use {self.name}.program({example}), or declare sizes, as in k.Read[k.f32, 1024]."
            raise InputError(f"Kernel {self.name} needs the size of {', '.join(missing)}.", fix)
        return self._program(as_shape(getattr(item, "shape", None) or item) for item in given.values())

    def __call__(self, *arrays: Any, grid: Counts | None = None) -> Any:
        """In a traced function, run on an array for every parameter, outputs too. `grid` counts workgroups.

        By default there is an invocation for each element of the largest array, rounded up to whole workgroups.
        """
        return call_kernel(self.name, self._parameters, arrays, functools.partial(self._bind, grid=grid))

    def _bind(self, arguments: Sequence[Any], grid: Counts | None = None) -> Kernel:
        """The program and the grid for the types and shapes of these arrays."""
        if len(arguments) != len(self._parameters):
            cause = f"Kernel {self.name} has {len(self._parameters)} parameters, and got {len(arguments)} arguments."
            raise InputTypeError(cause, f"Pass one for each, outputs included: {self._signature()}.")
        for parameter, array in zip(self._parameters, arguments, strict=True):
            if array.dtype != parameter.dtype.numpy:
                found = written_type(array.dtype) or array.dtype
                cause = f"Parameter {parameter.name} of kernel {self.name} is {parameter.dtype}, and got {found}."
                raise InputTypeError(cause, "Convert the argument with astype, or change the annotation.")
        program = self._program(tuple(array.shape) for array in arguments)
        return Kernel(program, launch_grid(program, grid))

    def _sized(self, parameter: Parameter, shape: Shape) -> Parameter:
        if parameter.shape is None:
            return parameter._replace(shape=shape)
        flat = min(len(shape), len(parameter.shape)) <= 1
        if shape != parameter.shape and not (flat and math.prod(shape) == math.prod(parameter.shape)):
            declared = "a scalar" if parameter.scalar else f"declared with the shape {parameter.shape}"
            cause = f"Parameter {parameter.name} of kernel {self.name} is {declared}, and got the shape {shape}."
            raise InputError(cause, f"Pass that shape, or annotate it with no size, as in k.Read[k.{parameter.dtype}].")
        return parameter

    def _program(self, shapes: Iterable[Shape]) -> Program:
        parameters = tuple(map(self._sized, self._parameters, shapes))
        found = self._compiled.pop(parameters, None)
        if found is None or any(_differs(read(), value) for read, value in found.captures):
            found = compile_kernel(self._source, parameters, self.workgroup_size)
        self._compiled = dict([*self._compiled.items(), (parameters, found)][-_KEPT_PROGRAMS:])
        return found.program

    def _signature(self) -> str:
        def text(p: Parameter) -> str:
            extents = "..." if p.shape is None else ", ".join(map(str, p.shape))
            return f"{p.name}: {p.dtype}" if p.scalar else f"{p.access} {p.name}: {p.dtype}[{extents}]"

        return f"{self.name}({', '.join(map(text, self._parameters))})"

    def __repr__(self) -> str:
        return f"<kernel {self._signature()}, workgroup size {self.workgroup_size}>"


def as_program(given: Program | KernelFunction) -> Program:
    if isinstance(given, KernelFunction):
        return given.program()
    if not isinstance(given, Program):
        raise InputTypeError(f"Expected a Program, got {type(given).__name__}.", "Pass a Program or a @vl.kernel.")
    return given


def as_extent(counts: Counts, what: str, least: int) -> ir.Extent:
    shape = as_shape(counts)
    if not 1 <= len(shape) <= 3 or min(shape) < least:
        raise InputError(f"{what} cannot be {counts}.", f"Give one to three integers, each at least {least}.")
    x, y, z = (*shape, 1, 1)[:3]
    return x, y, z


def launch_grid(program: Program, grid: Counts | None) -> ir.Extent:
    """The grid to launch with. The default covers the largest buffer, as too few invocations would go unnoticed."""
    if grid is None:
        ids = {e for e in walk(program.body) if isinstance(e, ir.InvocationId | ir.WorkgroupId)}
        if ir.InvocationId(0) not in ids or any(e.axis for e in ids):
            cause = f"Kernel {program.name} does not work along invocation_id(0) alone, so it has no default grid."
            raise InputError(cause, "Pass grid=, the number of workgroups along each axis.")
        largest = max((buffer.count for buffer in program.buffers if buffer.access in ir.BOUND), default=0)
        grid = ceil_div(largest, program.workgroup_size[0])
    extent = as_extent(grid, "grid", least=0)
    check_grid(extent, program.workgroup_size)
    return extent


def _differs(now: Any, before: Any) -> bool:
    return now is not before and (not isinstance(now, int | float | str) or repr(now) != repr(before))


def _read_parameters(source: KernelSource) -> tuple[Parameter, ...]:
    signature, function, parameters = source.tree.args, source.function, []
    if signature.vararg or signature.kwarg or signature.kwonlyargs or signature.defaults:
        with source.pointing_at(source.tree):
            raise UnsupportedError("A kernel has only plain parameters.", "Remove *, ** and default values.")
    enclosing = {name: source.captured(name) for name in function.__code__.co_freevars}
    try:
        annotations = inspect.get_annotations(function, locals=enclosing, eval_str=True)
    except NameError as error:
        fix = "Postponed annotations see only global names: make it global, or leave the size out."
        raise UnknownNameError(f"In the annotations of kernel {function.__name__}: {error}.", fix) from None
    for node in (*signature.posonlyargs, *signature.args):
        kind = annotations.get(node.arg)
        if isinstance(kind, ArrayType):
            parameters.append(Parameter(node.arg, kind.access, kind.dtype, kind.shape))
        elif dtype := written_type(kind):
            parameters.append(Parameter(node.arg, "read", dtype, (), scalar=True))
        else:
            found = f"the type {ast.unparse(node.annotation)}" if node.annotation else "no type"
            fix = "Annotate it as k.Read[k.f32], k.Write[k.f32] or k.ReadWrite[k.f32], or as k.f32 for a scalar."
            with source.pointing_at(node):
                raise InputTypeError(f"Parameter {node.arg} has {found}.", fix)
    return tuple(parameters)
