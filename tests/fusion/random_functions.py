"""Random functions with control flow, writes, loops and captured state, as source.

Every variable is an n x m matrix that keeps its type. `i` and `j` hold rows and columns, with repeats, and `k` one row.
"""

import copy
import re
import textwrap
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from tests.fusion.fuzzing import REFUSED, compiled, is_exact, types
from vyrelab.ir.trees import map_leaves

CALLS = 3
# In a statement, {a} is the variable that it changes and {T} its type. Each other field is drawn anew: see `_Fields`.
VALUES = """{x} | {x} | {x}[::-1] | {x}[:, ::-1] | ({v} + {x}) | ({x} - {v}) | np.maximum({v}, {x}) | ({x} * {x} % 5)
np.where({mask}, {v}, {x}) | np.roll({x}, {c}, 1) | ({x} + {row}) | ({x} - {x}.max(1, keepdims=True)) | ({v} // 2)
np.minimum({x}, {one}) | ({x} + 1) | {x}[i[:1]].repeat(n, 0)"""
ORDINARY = (
    """{a} = {v}.copy() | {a}[...] = {v} | {a} += {v} | {a}[1:] = {x}[:-1] | {a}[{r}] = {row} | {a} = {a}[::-1]"""
)
FAMILIES = {
    "breaks": """
if {test}:\\n {block}\\nelse:\\n {block} | if {test}:\\n {block} | {a} = {v}.copy() if {test} else {a}
w{id} = 0\\nwhile w{id} < 3 and {test}:\\n {block}\\n w{id} += 1 | for _ in range(int({k}) % 3):\\n {block}
{a} += {T}(float({mask}.sum()) % 4) | {a}[{r}, {c}] = {one}.item() | {a}[: int({k})] = {one} | {a}[{k} :, {c}] += {one}
{a}[{r}] = {x}[{k} :].max(0) | {a}[{r}, {c}] = len({x}[{mask}]) % 50 | s = {mask}\\n{a}[s] = {v}[s][::-1]
s = np.flatnonzero({mask})[:m]\\n{a}[{r}, : len(s)] = s % 9 | {a} = np.sort({v}, {axis}) + {x} | {a}.sort({axis})
{a}[...] = {x}[np.argsort({y}[:, {c}], kind="stable")] | s = np.unique({v})[:n]\\n{a}[: s.size, {c}] = s
{a}[{r}] = np.array({row}.tolist(), {T}) | {a}[{r}, {c}] = np.bincount(i % n).size % 50
{a}[np.nonzero({mask})] = {one}
""",
    "scatters": """
{a}[i] = {v}[i[::-1]] | {a}[i, j] = {points} | {a}[:, j] = {points} | {a}[i, {c}] = {one} | {a}[i, j] += {points}
{a}[i[:9, None], j[:5]] = {one} | {a}[::-1][i, j] = {points} | {a}.T[j, i] = {points} | {a}[[{r}, {r}, {r}]] = {row}
np.{at}.at({a}, (i, j), {points}) | np.{at}.at({a}, i, {row}) | np.{at}.at({a}[{r}], j, {points})
np.{at}.at({a}, (i % 1, j % 2 % m), {points}) | np.{at}.at({a}, (slice(None), j), {one})
{a}[:, {c}] = np.bincount(i % n, minlength=n) % 50 | {a}[{r}] = np.bincount(j % m, {mask}[i, j], m) % 50
{a}[{mask}] = {one} | s = {mask}\\n{a}[s] = {v}[s] | {a}[{mask}] += {T}(1) | {a}[{mask}[:, {c}]] = {row}
{a}[{r}, {c}] = {x}[{mask}].sum(dtype={T}) | np.put_along_axis({a}, {y}.argmax(1)[:, None], {one}, 1)
{a}[{y}.argmin(0), np.arange(m)] = {row} | np.fill_diagonal({a}, {one}) | np.add.at({a}, ({k}, j), {T}(1))
""",
    "writes": """
for r in range(n):\\n {a}[r] = {v}[r] | for r in range(1, n):\\n {a}[r] = np.maximum({a}[r - 1], {x}[r])
for r in range(1, n):\\n {a}[r] = {a}[r - 1] // 2 + {T}(r % 5) | for r in range(n):\\n {a}[r, 1:] = {a}[r, :-1]
for r in range(min(m, 11)):\\n {a}[:, r] = {x}[:, -r] | for r in range(n):\\n {a}[r, r % m] += {x}[-r, {c}]
for r in range(n):\\n {a}[r] = {a}[r, ::-1] | for r in range(n):\\n {a}[[r, -r]] = {a}[[-r, r]]
for r in range(n):\\n s = {a}[r].copy()\\n {a}[r] = {a}[-r]\\n {a}[-r] = s
for r in range(n):\\n {a}[r, : r + 1] = r % 7
for r in range(n):\\n {a}[r] = {a}.max(0) - {x}[r] // 2 | for r in range(10):\\n {a}[i[r % len(i)]] = {x}[r % n]
{a}[{k}] = {row} | {a}[{k}, 1:] += {one} | {a}[{k}][{c}] = {one} | {a}[:, j[0]] = {x}[:, j[-1]] | {a}[{k}] = {a}[{k}]
s = {a}[{k}]\\n{a}[{r}] = {row}\\n{a}[{r}] = s | {a}[{r} :: 3, {c} :: 2] = {one} | {a}[{k}, j[-1]] = {one}
""",
    "loops": """
{loop} | {a}[{k}] = {row} | {a}[{r}] = {a}[{r}, ::-1] | np.{at}.at({a}, (i, j), {points})
{a}[1:-1] = np.maximum({a}[2:], {a}[:-2]) | {a}[i, j] = {points}
""",
    "captures": """
{a}[...] = ({mask} * gain).astype({T}) | {a} += {T}(gain) | {a}[{r}] = table | {a} = {v} + table.astype({T})
{a}[{r}] = table[j[:1] % m] | {a}[settings.row] = {row} | {a}[{mask}] = settings.level | {a} = {v} * settings.level
{a}[:, {c}] = settings.weights | {a} = np.where({y} > gain, {v}, {x}) | {a}[settings.weights > 2] = {one}
if settings.level > 1:\\n {block} | for _ in range(settings.level):\\n {block} | {a}[{r}] = resident
""",
}
CREATIONS = """np.zeros((n, m), {T}) | np.zeros((n, m), {T}) | np.ones((n, m), {T}) | np.full((n, m), 3, {T})
np.eye(n, m, dtype={T}) | np.zeros_like({x}) | np.array([{row}] * n) | {a}[:, ::-1] | {v}.copy()"""
STATES = ["{0}, {1}, {2}", "[{0}, ({1}, {2})]", "dict(p={0}, q=[{1}], t={2})"]


def python_loop(step, state, steps, until=None):
    """What `vl.loop` means."""
    state = map_leaves(state, lambda leaf, _: np.copy(leaf)[()])
    for _ in range(steps):
        state = step(state)
        if until and until(state):
            break
    return state


@dataclass
class Function:
    """`source` defines f. For each call it has `arguments`, and the `captured` globals."""

    source: str
    arguments: list
    captured: list
    has_break: bool

    def in_numpy(self, call, watch=None):
        """The results of a call, and then its arguments as it leaves them. `watch` sees the locals after each line."""
        source = re.sub(r"(?m)^(?! *return)(.*[^:\n])$", r"\1; watch(locals())", self.source) if watch else self.source
        arguments = copy.deepcopy(self.arguments[call])
        function = compiled(source, loop=python_loop, watch=watch, **self.captured[call])["f"]
        return [*function(*arguments), *arguments]


def random_function(seed, family, float64):
    """A function that is mostly of one family's statements."""
    random = np.random.default_rng([seed, list(FAMILIES).index(family)])
    writer = _Writer(random, family, types(float64))
    n, m, count = writer.n, writer.m, random.choice([1, 6, 16, 35, 301, 1030, 9001])
    index_types = random.choice([each for each in types(False) if each.kind in "iu"], 3)

    def indices(extent, dtype, shape):
        extent = min(extent, np.iinfo(dtype).max)
        return np.asarray(random.integers(-extent if dtype.kind == "i" else 0, extent, shape), dtype)

    def arguments():
        matrices = [_matrix(random, (n, m), dtype) for dtype in argument_types]
        return [*matrices, *map(indices, (n, m, n), index_types, (count, count, ()))]

    def captured():
        level, weights = int(random.integers(4)), random.integers(5, size=n).astype(np.float32)
        settings = SimpleNamespace(row=int(random.integers(n)), level=level, weights=weights)
        tables = {name: random.integers(5, size=m).astype(np.int16) for name in ("table", "resident")}
        return {"gain": float(random.integers(9) / 2), "settings": settings, **tables}

    argument_types = list(writer.variables.values())
    function = Function("", [arguments() for _ in range(CALLS)], [captured() for _ in range(CALLS)], False)
    body, wanted = [], random.integers(2, 7)
    while len(body) < wanted:
        before = dict(writer.variables), writer.has_break
        statement = writer.creation() if random.random() < 0.2 and len(body) < wanted - 1 else writer.statement()
        lines = f"n, m = {n}, {m}", *body, statement, f"return {', '.join(writer.variables)}"
        source = "def f(a, b, c, i, j, k):\n" + textwrap.indent("\n".join(lines), "    ") + "\n"
        candidate = Function(source, function.arguments, function.captured, writer.has_break)
        try:
            for call in range(CALLS):
                candidate.in_numpy(call, _require_exact)
        except REFUSED:
            writer.variables, writer.has_break = before
        else:
            function, body = candidate, [*body, statement]
    return function


def _matrix(random, shape, dtype):
    if dtype.kind in "iu" and random.random() < 0.4:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return random.integers(-4 if dtype.kind in "if" else 0, 2 if dtype.kind == "b" else 5, shape).astype(dtype)


def _require_exact(variables):
    if not all(is_exact(each) for each in variables.values() if isinstance(each, np.ndarray)):
        raise ValueError("it may round")


class _Writer:
    def __init__(self, random, family, dtypes):
        self.random, self.family, self.dtypes = random, family, dtypes
        self.n, self.m = (
            int(random.choice([2, 5, 9, 10, 12, 13])),
            int(random.choice([1, 3, 4, 6, 7, 16, 33, 101, 1030])),
        )
        favourite = self.pick(dtypes)  # variables of one type read each other with no copy between
        self.variables = {name: self.pick([favourite, self.pick(dtypes)]) for name in "abc"}
        self.has_break, self.count = False, 0

    def pick(self, choices):
        if isinstance(choices, str):
            choices = re.split(r" \| |\n", choices.strip())
        return choices[self.random.integers(len(choices))]

    def creation(self):
        model, name = self.pick(list(self.variables)), f"v{len(self.variables)}"
        text = _Fields(self, model, 0, None).filled(self.pick(CREATIONS))
        self.variables[name] = self.variables[model]
        return f"{name} = {text}"

    def statement(self, depth=0, state=None):
        """Inside a loop, only its `state` may change, and nothing may break."""
        family = self.pick([self.family] * (4 if state else 12) + [None] * 3 + list(FAMILIES))
        template = "{loop}" if family == "loops" and not state else self.pick(FAMILIES.get(family, ORDINARY))
        if (state and family == "breaks") or (depth > 1 and re.search("{block}|{loop}|^for", template)):
            return self.statement(depth, state)
        self.has_break |= family == "breaks"
        self.count += 1
        target = self.pick(state or list(self.variables))
        return _Fields(self, target, depth, state).filled(template.replace("\\n ", "\n    ").replace("\\n", "\n"))


class _Fields:
    """What each field of a template becomes. Values have the target's type."""

    def __init__(self, writer, target, depth, state):
        self.writer, self.target, self.depth, self.state = writer, target, depth, state
        self.dtype, self.id = writer.variables[target], writer.count

    def filled(self, template):
        return re.sub(r"{(\w+)}", lambda field: str(self.drawn(field[1])), template)

    def drawn(self, field):
        writer, pick = self.writer, self.writer.pick
        match field:
            case "a" | "T" | "id":
                return {"a": self.target, "T": f"np.{self.dtype}", "id": self.id}[field]
            case "r" | "c" | "axis":
                return writer.random.integers({"r": writer.n, "c": writer.m, "axis": 2}[field])
            case "y":
                return pick(list(writer.variables))
            case "x":
                return self.converted(pick([self.target, *writer.variables]))
            case "v":
                return self.filled(pick("{x} | ({x} ^ {x}) | (~{x}[::-1])" if self.dtype == bool else VALUES))
            case "row":
                return self.filled(pick("{x}[{r}] | {v}[{r}] | {x}[{k}] | {x}.min(0)"))
            case "one":
                return self.filled(pick("{T}({r}) | {x}[{r}, {c}] | {x}.max() | {x}[{k}, {c}]"))
            case "points":
                return self.filled(pick("{x}[i[::-1], j] | {v}[{r}][j] | (np.arange(len(i)) % 3).astype({T})"))
            case "mask":
                return self.filled(pick("({y} > 0) | ({y} % 2 == 1) | ({x} != {x}[::-1]) | ({y} == 3)"))
            case "test":
                return self.filled(pick("{mask}[{r}, {c}] | {mask}.sum() % 2 | {mask}[{r}].any() | {k} > 1"))
            case "k":
                return self.filled(pick("k | i[-1] | {y}[:, {c}].argmax()" + " | t % n | t % n" * bool(self.state)))
            case "at":
                return pick(
                    "add | add | subtract | minimum | maximum" + " | multiply | bitwise_xor" * (self.dtype.kind != "f")
                )
            case "block":
                return writer.statement(self.depth + 1, self.state).replace("\n", "\n    ")
            case "loop":
                return self.loop()
        raise AssertionError(field)

    def converted(self, name):
        """NumPy's result is undefined for a negative float into an unsigned type, and large integers would round."""
        source = self.writer.variables[name]
        if source == self.dtype:
            return name
        is_safe = "f" not in (source.kind, self.dtype.kind) or source.kind == "b"
        return f"{name if is_safe else f'({name} % 8)'}.astype(np.{self.dtype})"

    def loop(self):
        writer, pick = self.writer, self.writer.pick
        other = pick([name for name in self.state or writer.variables if name != self.target])
        state, form = [self.target, other], pick(STATES)
        opened = "{0}['p'], *{0}['q'], {0}['t']" if "dict" in form else "{0}"
        names = STATES[0] if "dict" in form else form
        unpack = f"{names.format(*state, 't')} = {opened.format('state')}"
        body = [writer.statement(self.depth + 1, state) for _ in range(writer.random.integers(1, 4))]
        swaps = writer.variables[other] == self.dtype and writer.random.random() < 0.3
        step = [unpack, *body, "return " + form.format(*state[:: -1 if swaps else 1], "t + 1")]
        lines, until = [f"def step{self.id}(state):", textwrap.indent("\n".join(step), "    ")], None
        if writer.random.random() < 0.5:
            until, test = (
                f"until{self.id}",
                _Fields(writer, self.target, self.depth, state).filled(pick("{test} | t > 2")),
            )
            lines += [f"def {until}(state):", f"    {unpack}", f"    return {test}"]
        call = f"loop(step{self.id}, ({form.format(*state, 0)}), {pick([0, 1, 2, 3, 4, 7, 20])}, {until})"
        return "\n".join([*lines, f"s = {call}", f"{names.format(*state, '_')} = {opened.format('s')}"])
