"""The fast way to read a block against the careful one, and whole files against what the csv module wrote."""

import csv
import io
import random
from functools import partial

import pyarrow as pa
import pytest

from vyrelab.errors import InputError
from vyrelab.traversal.readers import cells, text
from vyrelab.traversal.readers.layout import Layout


def outcome(read):
    try:
        return [row for row in zip(*(column.to_pylist() for column in read()), strict=True) if any(row)]
    except InputError as error:
        return error.cause


def test_both_ways_to_read_a_block_agree(long):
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
        '"a"@en',
        '"a\\"',
        '"a,\nb"',
        "é",
        "\x0c",
    ]

    def cell(oddness):
        size = 10 ** generator.choice([1, 1, 7, 8, 9, 10, 16, 17, 18] + [19] * bool(oddness))
        return generator.choice(odd) if generator.random() < oddness else str(generator.randrange(-size // 3, size))

    for _ in range(30_000 if long else 700):
        dialect = Layout(generator.choice(" ,\t"), None).dialect()
        wanted = generator.choice([(0, 1), (2, 0), (0, 1, 2)])
        oddness, widths = generator.choice([0, 0.05, 0.3]), generator.choice([[3], [3, 4], [0, 1, 2, 3, 3, 3, 4]])
        rows = [[cell(oddness) for _ in range(generator.choice(widths))] for _ in range(generator.randrange(5))]
        block = text.Lines(1, "".join(dialect.sep.join(row) + "\n" for row in rows))
        fast = outcome(partial(cells.read_cells, block, dialect, wanted))
        assert fast == outcome(lambda: cells.rows_of(block, dialect).columns(wanted)), block  # noqa: B023


def test_a_table_of_integers_is_taken_only_if_python_would_write_it_so(long):
    generator, taken = random.Random(0), 0
    choices = [*map(str, [0, 7, 10, 999_999_999] * 9), "", "00", "07", "-1", "1.5", " 1", "4294967296", "\u0661", "1:"]
    for _ in range(30_000 if long else 1000):
        sep, widths = generator.choice(" ,\t;|§"), generator.choice([[2], [3], [0, 1, 2, 2, 2, 4]])
        rows = [generator.choices(choices, k=generator.choice(widths)) for _ in range(generator.randint(1, 4))]
        content = "".join(sep.join(row) + "\n" for row in rows)
        if (table := cells.integer_table(text.Lines(1, content), Layout(sep, None).dialect())) is not None:
            assert "".join(sep.join(map(str, row)) + "\n" for row in table.tolist()) == content
            taken += 1
    assert taken > 100


@pytest.mark.parametrize("odd", ["007", "-0", "+1", "-", "0x1", "-0x1", "1.0", "1 1", "1-", "", "\u0661", "9" * 101])
def test_only_plain_spellings_are_integers(odd):
    plain = [0, -1, 10, 2**31, -(2**63), 2**63, 10**30]
    for count in range(1, len(plain) + 1):
        words = list(map(str, plain[:count]))
        assert cells.plain_integers(pa.array(words)).tolist() == plain[:count]
        assert cells.plain_integers(pa.array([*words, odd])).to_pylist() == [*words, odd]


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
