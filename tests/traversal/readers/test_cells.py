"""The fast ways to read a block against the slow one, and whole files against what the csv module wrote."""

import csv
import io
import random

import pytest

from vyrelab.errors import InputError
from vyrelab.traversal.readers import cells, text
from vyrelab.traversal.readers.layout import Layout


def outcome(read_block, block, layout):
    try:
        return [list(map(str, column.tolist())) for column in read_block(block, layout)]
    except InputError as error:
        return error.cause


def test_every_way_to_read_a_block_agrees(long):
    generator = random.Random(0)
    odd = [
        "",
        " ",
        "\t",
        "007",
        "-0",
        "-",
        "+1",
        "1.0",
        "1e2",
        "1:",
        "/1",
        "NA",
        "#x",
        "# x",
        '"',
        '"1"',
        '"a b"',
        "é",
        "\x0c",
    ]

    def cell(oddness):
        size = 10 ** generator.choice([1, 1, 7, 8, 9, 10, 16, 17, 18] + [19] * bool(oddness))
        return generator.choice(odd) if generator.random() < oddness else str(generator.randrange(-size // 3, size))

    for _ in range(30_000 if long else 700):
        layout = Layout(generator.choice(" ,\t"), None, columns=generator.choice([(0, 1), (2, 0), (0, 1, 2)]))
        oddness, widths = generator.choice([0, 0.05, 0.3]), generator.choice([[3], [3, 4], [0, 1, 2, 3, 3, 3, 4]])
        rows = [[cell(oddness) for _ in range(generator.choice(widths))] for _ in range(generator.randrange(5))]
        block = text.Lines(1, "".join(layout.sep.join(row) + "\n" for row in rows))
        assert outcome(cells._read_block, block, layout) == outcome(cells._read_row_by_row, block, layout), block


@pytest.mark.filterwarnings("ignore::vyrelab.errors.VyrelabWarning")
def test_what_the_csv_module_writes_comes_back(edges, long, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 300)
    generator = random.Random(0)
    for _ in range(1500 if long else 30):
        inner = generator.choice(["ab", "a ", "a,;|", 'a"\n#é'])
        labels = [f"x{''.join(generator.choices(inner, k=3))}y" for _ in range(9)]
        rows = [tuple(generator.choices(labels, k=2)) for _ in range(generator.choice([1, 5, 300]))]
        quoting = generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(file := io.StringIO(), delimiter=generator.choice(",;\t| "), quoting=quoting)
        writer.writerows([("source", "target"), *rows])
        assert edges(file.getvalue()) == set(rows), file.getvalue()[:200]
