import io

import numpy as np
import pytest
from scipy import io as scipy_io, sparse

from vyrelab.errors import VyrelabError

BANNER = "%%MatrixMarket matrix coordinate "


@pytest.mark.parametrize("field", ["pattern", "integer", "real", "complex"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_what_scipy_writes(field, symmetry, read):
    dense = np.random.default_rng(0).integers(-3, 3, (12, 12)).clip(0)
    dense = dense + dense.T if symmetry == "symmetric" else dense
    scipy_io.mmwrite(file := io.BytesIO(), sparse.coo_array(dense), field=field, symmetry=symmetry)
    graph = read(file.getvalue())
    assert np.array_equal(graph.to_scipy().toarray(), dense != 0)
    assert (graph.labels.tolist(), graph.directed) == (list(range(1, 13)), symmetry == "general")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (BANNER + "real general\n4 4 2\n2 1 0\n3 2 1D0\n", {}, {(2, 1), (3, 2)}),
        (BANNER + "real general\n4 4 2\n2 1 -0.0\n3 2 1D0\n", {"drop_zeros": True}, {(3, 2)}),
        (BANNER.upper() + "Real Skew-Symmetric\r\n%\r\n\r\n4 4 1\r\n 02  1 5", {}, {(2, 1), (1, 2)}),
        (BANNER + "pattern general\n4 4 1\n2 1\n", {"directed": False}, {(2, 1), (1, 2)}),
        ("c 1 2\np sp 4 2\na 1 2 9\nc 3 4\n a\t2 3 9\n", {}, {(1, 2), (2, 3)}),
        ("p max 4 1\nn 1 s\nn 2 t\na 1 2 9\n", {}, {(1, 2)}),
        ("p tw 4 1\n1 2\n", {}, {(1, 2), (2, 1)}),
        ("p edge 4 1\ne 1 2\n", {}, {(1, 2), (2, 1)}),
        ("p tw 4 0\n", {}, set()),
    ],
)
def test_direction_and_declared_nodes(content, options, expected, read, edges):
    assert edges(content, **options) == expected
    assert read(content, **options).node_count == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BANNER + "real general\n2 3 0\n", "2 x 3, which is not square"),
        (BANNER + "real general\n2 2 2\n1 2 1\n", "Line 2 declares 2 edges, but there are 1"),
        (BANNER + "real general\n2 2 1\n1 2\n", "Line 3: expected two node numbers and a value"),
        (BANNER + "pattern general\n2 2 1\n0 1\n", "Line 3: expected nodes from 1 to 2"),
        (BANNER + "real general\n2 2\n", "Line 2: expected the counts"),
        (BANNER + "real general\n", "ends before"),
        (BANNER + "real\n", "no Matrix Market banner"),
        (BANNER + f"real general\n{10**12} {10**12} 0\n", "past the limit"),
        ("%%MatrixMarket matrix array real general\n1 1\n1\n", "dense"),
        (f"p tw {10**12} 1\n1 2\n", "past the limit"),
        (f"p tw 2 {10**9}\n1 2\n", "but there are 1"),
        ("p tw 2 1\n1 2\n2 1\n", "but there are 2"),
        ("p sp 2 1\nc\nx 1 2 1\n", "Line 3"),
        ("p sp 2 1\na 1 3 1\n", "Line 2: expected nodes from 1 to 2"),
        ("p cnf 2 1\n1 2 0\n", "Name one of the problems"),
    ],
)
def test_refusals_name_the_line_and_cause(content, message, read):
    with pytest.raises(VyrelabError, match=message):
        read(content)


def test_columns_are_not_ignored_in_silence(read):
    with pytest.raises(VyrelabError, match="kind= does not apply"):
        read("p sp 2 1\na 1 2 1\n", kind=3)
