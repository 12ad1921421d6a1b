"""Whether a table's cells bear out a guess at which columns are the ends.

Ends hold the same nodes, so they have values in common, which an id, a time or a relation has with neither.
"""

import itertools
import re
from collections.abc import Hashable, Sequence

from vyrelab.errors import InputError, warn
from vyrelab.traversal.columns import Asked, has_usual_ends, is_attribute, paired, starts_times
from vyrelab.traversal.labels import shown_few

Pair = tuple[int, int]
BodyCells = Sequence[Sequence[str]]
SAMPLE_ROWS, SAMPLE_COLUMNS = 20_000, 16
_MANY_ROWS = 50  # in fewer, weights coincide with nodes too easily
is_number = re.compile(r"[-+]?(\d+([.,\s]\d{3})*([.,]\d*)?|\.\d+)([eE][-+]?\d+)?").fullmatch
_is_no_node = re.compile(r"\{.*|[-+]?\d*[.,]0*[1-9][\deE+-]*|\d{4}-\d\d-\d\d.*").fullmatch  # dict, fraction, date


def all_numbers(body: BodyCells, column: int) -> bool:
    cells = [row[column] for row in body if column < len(row) and row[column]]
    return bool(cells) and all(map(is_number, cells))


def counts_rows(cells: Sequence[str]) -> bool:
    """Whether the cells rise as row numbers do. Rows may have been left out."""
    numbers = [int(cell) for cell in cells if re.fullmatch(r"[0-9]{1,18}", cell)]
    return len(numbers) == len(cells) and all(a < b for a, b in itertools.pairwise(numbers))


def heads_a_matrix(cells: Sequence[str], body: BodyCells) -> bool:
    """Whether a row is a corner, and then the names that also run down the first column, beside numbers."""
    return len(body) > 1 and list(cells[1 : len(body) + 1]) == [row[0] for row in body] and all_numbers(body, 1)


def is_a_bare_matrix(body: BodyCells) -> bool:
    """Whether the rows are (the top of) a square of numbers, whose diagonal is zero or whose cells are all 0 or 1."""
    size = len(body[0]) if body else 0
    if size < 3 or not min(size, 100) <= len(body) <= size or any(len(row) != size for row in body):
        return False
    is_zero, is_bit = (re.compile(rf"{digits}(\.0*)?(e\+0+)?").fullmatch for digits in ("0", "[01]"))
    return all(is_zero(row[at]) for at, row in enumerate(body)) or all(all(map(is_bit, row)) for row in body)


def check_ends(names: Sequence[Hashable], body: BodyCells, chosen: Sequence[int], asked: Asked) -> None:
    """Refuse the chosen ends where others are evidently better, and warn where nothing speaks for them.

    `body` samples the whole table, in rows of one width. `chosen` is the ends, then any kind and site.
    """
    columns, (source, target) = list(zip(*body, strict=True)), chosen[:2]
    if max(source, target) >= len(columns) or (source < 2 and _are_twins(names, source, target)):
        return
    filled = {at: list(filter(None, column)) for at, column in enumerate(columns) if not is_attribute(names, at)}
    filled = {at: it for at, it in filled.items() if 2 * len(it) > len(body) and not any(map(_is_no_node, it[:1000]))}
    numeric = {at for at, cells in filled.items() if all(map(is_number, cells[:1000]))}
    given = {at for at, name in zip((source, target), asked, strict=False) if name is not None}
    pairs = [pair for pair in itertools.combinations(filled, 2) if given <= set(pair) != {source, target}]
    rows = "".join(f"\n  {shown_few(row)}" for row in [names, *body[:3]] if len(row))

    def arguments(*positions: int) -> str:
        keys = [names[at] if at < len(names) and names[at] and names.count(names[at]) == 1 else at for at in positions]
        return ", ".join(f"{what}={key!r}" for what, key in zip(Asked._fields, keys, strict=False))

    if all(re.fullmatch(r"[-=<>\u2190-\u2194]+", cell) for cell in columns[target]):
        fix = f"Pass {arguments(source, target + 1)}, and directed=False if the edges go both ways."
        raise InputError(f"Column {target} holds arrows, not nodes:{rows}", fix)
    if rivals := _rivals(columns, pairs, chosen, numeric):
        a, b = rivals[0][::-1] if rivals[0][1] == source in given or rivals[0][0] == target in given else rivals[0]
        cause = f"Columns {source} and {target} look less like the ends of edges than {a} and {b} do:{rows}"
        is_a_triple = (a, b) == (0, 2) and len(chosen) == 2 and (1 not in numeric or 0 in numeric)
        fix = f"Pass {arguments(0, 2, 1) if is_a_triple else arguments(a, b)}"
        otherwise = ", or those the other way round, or name the columns that you mean."
        fix += ", and another column as kind." if {a, b} & set(chosen[2:]) else otherwise
        if _are_twins(names, a, b) or any(map(numeric.isdisjoint, rivals)) or len(numeric & {source, target}) == 1:
            raise InputError(cause, fix)
        warn(f"{cause}\nThey were read as the ends all the same. {fix}")
    elif has_usual_ends(names) and not starts_times(names):
        return
    elif set(columns[source]).isdisjoint(columns[target]) and (others := [at for at in filled if at not in chosen]):
        fix, third = f"name the ends, which as read are {arguments(source, target)}.", others[0]
        if third == 2 and 2 not in numeric and 0 in filled and len(set(columns[target])) <= len(set(columns[third])):
            fix = f"pass {arguments(source, third, target)} for subject, relation, object; or {fix}"
        warn(f"Columns {source} and {target} were read as the ends, but share no value:{rows}\nTo be sure, {fix}")


def _are_twins(names: Sequence[Hashable], source: int, target: int) -> bool:
    return max(source, target) < len(names) and paired(names[source], names[target])


def _rivals(columns: BodyCells, pairs: list[Pair], chosen: Sequence[int], numeric: set[int]) -> list[Pair]:
    """The pairs of columns that have far more in common than the chosen ends."""
    values, ends, size = [set(column) - {""} for column in columns], set(chosen[:2]), len(columns[0])

    def common(a: int, b: int) -> tuple[int, float]:
        """As a count and as a share. Nothing, if the columns make few edges or only loops."""
        count = len(values[a] & values[b])
        edges = count and len({(x, y) for x, y in zip(columns[a], columns[b], strict=True) if x != y})
        return (count, count / len(values[a] | values[b])) if edges**2 >= size else (0, 0)

    (count, share), found = common(*chosen[:2]), {}
    has_ids = min(ends) in numeric and len(values[min(ends)]) == size > 2  # which meet nodes by chance
    # Row numbers hold every small node, so a rival cannot have as much in common.
    may_count_rows = has_ids and size >= _MANY_ROWS and share < 0.9 and counts_rows(columns[min(ends)])
    for pair in pairs:
        if numeric.isdisjoint(pair):
            is_plausible = not count or ends <= numeric
        else:  # small numbers coincide in weights and counts too
            is_plausible = set(pair) <= numeric - set(chosen[2:]) and pair[0] >= min(ends)
            is_plausible &= has_ids or not ends.isdisjoint(pair) or not any(chosen[0] in it for it in pairs)
        its_count, its_share = common(*pair) if is_plausible else (0, 0)
        passes_ids = has_ids and min(ends) not in pair
        fewer, more = sorted(len(values[at]) for at in pair)
        lenience = 2 if passes_ids and may_count_rows and fewer > 0.8 * more else 1
        if lenience * its_count >= max(count, 1) and lenience * its_share >= (share if passes_ids else 2 * share):
            found[pair] = its_share
    best = [pair for pair in found if 2 * found[pair] >= max(found.values())]
    return sorted(best, key=lambda pair: has_ids and min(ends) in pair)
