"""einsum and tensordot, as matrix products of arrays whose axes have labels."""

import math
import string
import sys
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from vyrelab.frontend.numpy.dispatch import implements
from vyrelab.frontend.numpy.formula import copied
from vyrelab.frontend.numpy.operands import all_traced, in_common_type
from vyrelab.frontend.numpy.traced_array import TracedArray

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # as the sublist form numbers them


class _Factor(NamedTuple):
    """An array, and a different label for each of its axes."""

    array: Any
    labels: Sequence[Any]

    def arranged(self, labels: Sequence[Any]) -> Any:
        """The array with these axes, in this order, summed over the rest."""
        kept = [self.labels.index(label) for label in labels]
        rest = tuple(k for k in range(self.array.ndim) if k not in kept)
        view = self.array.transpose(*kept, *rest) if self.labels else self.array
        return view.sum(tuple(range(len(kept), view.ndim)), view.dtype) if rest else view


def _contracted(a: _Factor, b: _Factor, needed: Collection[Any]) -> _Factor:
    """The product of two factors, summed over the labels that are not needed."""
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows, columns = ([label for label in each.labels if label in needed and label not in batch] for each in (a, b))
    sizes = dict(zip([*a.labels, *b.labels], a.array.shape + b.array.shape, strict=True))

    def matrices(factor: _Factor, down: list[Any], across: list[Any]) -> Any:
        shape = [math.prod(map(sizes.__getitem__, group)) for group in (*zip(batch), down, across)]
        return factor.arranged(batch + down + across).reshape(shape)

    left, right, labels = matrices(a, rows, inner), matrices(b, inner, columns), batch + rows + columns
    return _Factor((left @ right if inner else left * right).reshape([sizes[label] for label in labels]), labels)


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> TracedArray:
    a, b = in_common_type(a, b)
    axes = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = (normalize_axis_tuple(each, array.ndim) for each, array in zip(axes, (a, b), strict=True))
    if [a.shape[k] for k in of_a] != [b.shape[k] for k in of_b]:
        raise ValueError(f"the axes {of_a} of {a.shape} do not match the axes {of_b} of {b.shape}")
    labels = [of_a[of_b.index(k)] if k in of_b else a.ndim + k for k in range(b.ndim)]
    return _contracted(_Factor(a, range(a.ndim)), _Factor(b, labels), set(range(a.ndim)) ^ set(labels)).array


def _from_sublists(arguments: Sequence[Any]) -> tuple[Any, ...]:
    def spelled(sublist: Any) -> str:
        return "".join("..." if label is ... else dict(enumerate(_LETTERS)).get(label, "?") for label in sublist)

    output = f"->{spelled(arguments[-1])}" if len(arguments) % 2 else ""
    return ",".join(map(spelled, arguments[1::2])) + output, *arguments[:-1:2]


def _parsed(subscripts: str, arrays: Sequence[Any]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with unused letters for an ellipsis."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    terms, spare = inputs.split(","), "".join(letter for letter in _LETTERS if letter not in inputs)
    counts = [array.ndim - len(term.replace("...", "")) for term, array in zip(terms, arrays, strict=True)]
    terms = [term.replace("...", spare[:count][::-1]) for term, count in zip(terms, counts, strict=True)]
    return terms, output.replace("...", spare[: max(counts)][::-1])


def _factor(array: TracedArray, term: str, sizes: dict[str, int]) -> _Factor:
    """A view with the diagonal for a label that repeats, and no axis for one that is broadcast."""
    extents, steps = dict(zip(term, array.shape, strict=True)), dict.fromkeys(term, 0)
    for label, extent, step in zip(term, array.shape, array.steps, strict=True):
        if extent != extents[label]:
            raise ValueError(f"the axes of {array.shape} that are labelled {label} differ in length")
        steps[label] += step
    labels = [label for label in extents if extents[label] == sizes[label]]
    shape, strides = (tuple(each[label] for label in labels) for each in (extents, steps))
    return _Factor(TracedArray(array.recorder, array.storage, shape, strides, array.offset, array.writeable), labels)


def _order(factors: list[_Factor], output: str, optimize: Any) -> list[Any]:
    """Which factors to contract at each step. It is worth choosing even where NumPy is not asked to."""
    if len(factors) <= 2:
        return [range(len(factors))]
    if not isinstance(optimize, list | tuple):  # a limit on memory could leave one step over all the factors
        optimize = "optimal" if optimize == "optimal" else "greedy", sys.maxsize
    blanks = (np.broadcast_to(False, [max(1, n) for n in factor.array.shape]) for factor in factors)
    subscripts = ",".join("".join(factor.labels) for factor in factors)
    return np.einsum_path(f"{subscripts}->{output}", *blanks, optimize=optimize)[0][1:]


@implements(np.einsum)
def _einsum(*arguments: Any, optimize: Any = False, dtype: Any = None, casting: Any = "safe") -> TracedArray:
    subscripts, *arrays = arguments if isinstance(arguments[0], str) else _from_sublists(arguments)
    arrays = all_traced(*arrays)
    samples = (np.ones((1,) * array.ndim, array.dtype) for array in arrays)
    dtype = np.einsum(subscripts, *samples, dtype=dtype, casting=casting).dtype  # which checks the subscripts too
    (terms, output), sizes = _parsed(subscripts, arrays), dict[str, int]()
    for label, extent in zip("".join(terms), (n for array in arrays for n in array.shape), strict=True):
        sizes[label] = np.broadcast_shapes(sizes.get(label, 1), extent)[0]
    if len(arrays) == 1 and len(output) == len(sizes):
        return _factor(arrays[0], terms[0], sizes).arranged(output)[()]
    arrays = [array.astype(dtype, copy=False) for array in arrays]
    arrays = [array.astype(np.float32) if dtype == np.float16 else array for array in arrays]
    factors = [_factor(array, term, sizes) for array, term in zip(arrays, terms, strict=True)]
    for step in _order(factors, output, optimize):
        product, *rest = (factors.pop(k) for k in sorted(step, reverse=True))
        while rest:
            product = _contracted(rest.pop(), product, set(output).union(*(each.labels for each in factors + rest)))
        factors.append(product)
    (result,) = factors
    return copied(result.arranged(output).astype(dtype, copy=False))
