"""The simplifier against plain integer arithmetic."""

import numpy as np
from hypothesis import given, settings, strategies as st

from vyrelab.ir.index import axis

EXTENTS = {"a": 12, "b": 5, "c": 8}
GRID = dict(zip(EXTENTS, np.indices(list(EXTENTS.values())), strict=True))
SIZES = st.sampled_from([1, 2, 3, 4, 5, 6, 8, 12, 16, 40, 60, 96])


def combined(inner):
    return st.one_of(
        st.builds(lambda x, y: (x[0] + y[0], x[1] + y[1]), inner, inner),
        st.builds(lambda x, n: (x[0] + n, x[1] + n), inner, st.integers(-9, 9)),
        st.builds(lambda x, n, sign: (x[0] * (n * sign), x[1] * (n * sign)), inner, SIZES, st.sampled_from([1, 1, -1])),
        st.builds(lambda x, n: (x[0] // n, x[1] // n), inner, SIZES),
        st.builds(lambda x, n: (x[0] % n, x[1] % n), inner, SIZES),
        st.builds(lambda x, n: (x[0] // n * n + x[0] % n, x[1]), inner, SIZES),
        st.builds(lambda x, n: (x[0].clamped(n), np.clip(x[1], 0, n - 1)), inner, SIZES),
    )


INDICES = st.recursive(st.sampled_from([(axis(name, n), GRID[name]) for name, n in EXTENTS.items()]), combined)


@settings(max_examples=600)
@given(INDICES, INDICES)
def test_simplifying_and_composing_keep_the_value_and_its_bounds(outer, inner):
    index, values = outer
    assert (index.evaluate(lambda term: GRID[term.name]) == values).all()
    assert index.low <= values.min() and values.max() <= index.high
    composed = index.substitute(a=inner[0] % 12).evaluate(lambda term: GRID[term.name])
    assert (composed == values[inner[1] % 12, GRID["b"], GRID["c"]]).all()
