import importlib.util
import math
import random
import textwrap
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest

from tests.running import run_kernel
from vyrelab import lang as k
from vyrelab.errors import InputError, InputTypeError, OutOfRangeError, UnsupportedError, VyrelabError
from vyrelab.frontend.kernel.decorator import as_program, kernel
from vyrelab.frontend.kernel.functions import FUNCTIONS
from vyrelab.frontend.source import caller_source, source_at
from vyrelab.ir.operators import OPERATORS, UNARY
from vyrelab.ir.syntax import Source
from vyrelab.ir.types import DTYPES
from vyrelab.runtime.devices import REFERENCE

NAMES = {"f32": "k.f32", "u32": "k.u32", "bool": "bool"}
WEIGHTS = (0.25, 0.5, 0.25)
INTEGERS = np.random.default_rng(0).integers(-20, 20, 64).astype(np.int32)


def run(function, device, *arrays, grid=None):
    """The arrays, after one run."""
    memory = dict(zip(function.parameter_shapes, arrays, strict=True))
    return list(run_kernel(function._bind(arrays, grid), device, memory).values())


def as_python(function, *arrays):
    """The same function, run by Python itself on lists, an invocation at a time."""
    lists = [array.tolist() for array in arrays]

    def atomic_add(array, index, value):
        old, array[index] = array[index], array[index] + value
        return old

    for i in range(64):
        words = SimpleNamespace(invocation_id=lambda i=i: i, atomic_add=atomic_add, i32=int, u32=int, f32=float)
        FunctionType(function.__code__, function.__globals__ | {"k": words})(*lists)
    return lists


def branches(x: k.Read[k.i32], out: k.Write[k.i32]):
    i = k.invocation_id()
    if x[i] > 10:
        return
    if -5 < x[i] <= 5 and i % 2:
        y = 1
    elif not x[i] % 3 or i == 7:
        y = x[i] // 7
    else:
        y = -1 if x[i] < 0 else x[i] % -4
    out[i] = y + (x[i] & 1 or 100) + (x[i] > 0)


def ids_are_python_integers(x: k.Read[k.i32], out: k.Write[k.i32]):
    i = k.invocation_id()
    out[i] = x[(i - 1) % len(x)] + x[max(i - 3, 0)] * (i - 9) // 4 + (i - 1 >= 0) + abs(5 - i) + (-i >> 1)


def ranges(x: k.Read[k.i32], out: k.Write[k.i32]):
    i = k.invocation_id()
    total = 0
    for j in range(x[i]):
        total += j
    for j in range(i, len(x), 7):
        total = total * 3 % 1001 + j
    for j in range(i - 1, -1, -5):
        total = total * 3 % 1001 + x[j]
    for j in range(-2, 3):
        total += j * j * j * x[i] + j
    for j in range(x[i], x[63 - i], x[i] % 7 - 3 or 2):
        total = total * 3 % 1001 + j
    for _ in range(2):
        for _ in range(3):
            total += 1
    out[i] = total


def jumps(x: k.Read[k.i32], out: k.Write[k.i32]):
    i = k.invocation_id()
    found = j = -1
    for j in range(i, 64):
        if x[j] < 0:
            continue
        for m in range(j):
            if x[m] == x[j]:
                found = m
                break
            out[i] += 1
        if found >= 0:
            break
        out[i] += 1000
    out[i] += found * 100_000 + j * 7


def swaps(x: k.Read[k.i32], out: k.Write[k.i32]):
    i = k.invocation_id()
    a, b = 0, 1
    for _ in range(i % 20):
        a, b = b, a + b
    out[i] = a - x[i] ** 2 + min(a, b, x[i])


def effects_in_order(x: k.Read[k.i32], out: k.ReadWrite[k.i32]):
    i = k.invocation_id()
    a = x[i] > 0 and k.atomic_add(out, i, 1) == 0
    b = x[i] % 2 or k.atomic_add(out, i, 10)
    c = 0 < k.atomic_add(out, i, 100) < 11 < k.atomic_add(out, i, 1000)
    d = out[i] + (k.atomic_add(out, i, 5) if x[i] < 3 else 2)
    out[i + 0 * k.atomic_add(out, i, 1)] = out[i] * 7 + a + b + c + d


def floats(x: k.Read[k.i32], out: k.Write[k.f32]):
    i = k.invocation_id()
    total = 0
    for j in range(3):
        total += x[(i + j) % 64] / 8
    y: k.f32 = 2
    out[i] = (
        math.tanh(total) * WEIGHTS[1] + np.exp(-abs(total)) + math.floor(total) + total % y + math.pi * i**-1
        if i
        else 0
    )


@pytest.mark.parametrize(
    "function", [branches, ids_are_python_integers, ranges, jumps, swaps, effects_in_order, floats]
)
def test_a_kernel_does_what_python_does(function, device):
    out = np.zeros(64, function.__annotations__["out"].dtype.numpy)
    found, wanted = run(kernel(function), device, INTEGERS, out)[1], as_python(function, INTEGERS, out)[1]
    np.testing.assert_allclose(found, wanted, *((1e-4, 1e-5) if function is floats else (0, 0)))


@pytest.fixture
def define(tmp_path):
    def define(body, parameters="x: k.Read[k.i32, 64], out: k.Write[k.i32, 64]"):
        path = tmp_path / f"mine{len(list(tmp_path.glob('*.py'))) or ''}.py"
        lines = [
            "import math, numpy",
            "from vyrelab import lang as k",
            f"def f({parameters}):",
            "    i = k.invocation_id()",
        ]
        path.write_text("\n".join([*lines, textwrap.indent(body, "    ")]), "utf-8")
        spec = importlib.util.spec_from_file_location("mine", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module.f

    return define


@pytest.mark.parametrize(("module", "least"), [(math, 30), (np, 45)])
def test_each_library_function_keeps_its_meaning(define, module, least):
    names = [name for name, item in vars(module).items() if callable(item) and item in FUNCTIONS]
    assert len(names) >= least
    for name in names:
        operator, function = OPERATORS[FUNCTIONS[getattr(module, name)]], getattr(module, name)
        dtype = "f32" if "f32" in operator.dtypes else max(operator.dtypes & set(NAMES))
        x = np.array([2.5 if "cosh" in name else -0.75 if "log" not in name and name != "sqrt" else 0.3, 2], np.float32)
        x = x if dtype == "f32" else np.array([6, 3], DTYPES[dtype].numpy)
        count = 1 if FUNCTIONS[function] in UNARY else 2
        call = f"{module.__name__}.{name}({', '.join(['x[0]', 'x[1]'][:count])})"
        compiled = kernel(define(f"out[0] = {call}", f"x: k.Read[{NAMES[dtype]}], out: k.Write[k.f32]"))
        found = run(compiled, REFERENCE, x, np.zeros(1, np.float32))[1][0]
        assert found == pytest.approx(float(function(*(x.tolist() if module is math else x)[:count])), rel=1e-5), call


def random_lines(rng, depth, in_loop):
    def value(depth=2):
        if not depth:
            return rng.choice(["a", "b", "i", "x[i]", "x[a % 64]", "3", "-2", "0"])
        forms = ["{} + {}", "{} - {}", "{} * {} % 50", "{} // 3", "{} < {} <= {}", "{} and {}", "{} or {}", "not {}"]
        forms += ["{} if {} else {}", "max({}, {})", "{} ^ {}", "-{}", "k.atomic_add(out, i, 1) % 9", "{} != {}"]
        return f"({rng.choice(forms).format(*(value(rng.randrange(depth)) for _ in range(3)))})"

    for _ in range(rng.randint(1, 3)):
        choice = rng.randrange(6 if depth else 3)
        if choice < 2:
            yield f"{rng.choice(['a', 'b', 'out[i]'])} = {value()} % 40 - {rng.choice([0, 9])}"
        elif choice == 2:
            yield f"if {value()}: {rng.choice(['break', 'continue'] if in_loop else ['return', 'pass'])}"
        elif choice == 3:
            step = rng.choice([1, 1, 2, -1, -3])
            yield f"for {rng.choice(['_', 'b'])} in range({value(0)} % 9 - 2, {value(1)} % 6, {step}):"
            yield from (f"    {line}" for line in random_lines(rng, depth - 1, True))
        else:
            for head in (f"if {value()}:", "else:"):
                yield head
                yield from (f"    {line}" for line in random_lines(rng, depth - 1, in_loop))


def test_random_kernels_do_what_python_does(define, long):
    rng, out = random.Random(0), np.zeros(64, np.int32)
    for _ in range(1000 if long else 80):
        body = "\n".join(["a, b = 1, i", *random_lines(rng, 3, False), "out[i] += a * 100 + b"])
        function = define(body)
        assert run(kernel(function), REFERENCE, INTEGERS, out)[1].tolist() == as_python(function, INTEGERS, out)[1], (
            body
        )


def test_workgroup_memory_barriers_and_scratch(device):
    @kernel(workgroup_size=16)
    def centre(x: k.Read[k.i32], offset: k.i32, out: k.Write[k.i32]):
        tile = k.workgroup_array(k.i32, k.workgroup_size())
        total = k.scratch_array(k.i32, 1)
        mine = k.private_array(k.i32, 2)
        i, lane = k.invocation_id(), k.local_id()
        tile[lane] = mine[lane % 2] = x[i]
        for step in range(4):
            k.barrier()
            if lane < 8 >> step:
                tile[lane] += tile[lane + (8 >> step)]
        if lane == 0:
            k.atomic_add(total, 0, tile[0])
        k.grid_barrier()
        out[i] = mine[0] + mine[1] - total[0] + offset

    found = run(centre, device, INTEGERS, np.array(5, np.int32), np.zeros(64, np.int32))[2]
    assert found.tolist() == (INTEGERS - INTEGERS.sum() + 5).tolist()


def test_two_indices_never_reach_into_the_next_row(device):
    @kernel(workgroup_size=(4, 4))
    def neighbours(x: k.Read[k.i32], out: k.Write[k.i32]):
        row, column = k.invocation_id(1), k.invocation_id(0)
        out[row, column] = x[row, column - 1] + x[row, column + 1] + x.shape[1]

    x = INTEGERS[:30].reshape(5, 6)
    padded = np.pad(x, ((0, 0), (1, 1)))
    assert (
        run(neighbours, device, x, 0 * x, grid=(2, 2))[1].tolist()
        == (padded[:, :-2] + padded[:, 2:] + 6).ravel().tolist()
    )
    with pytest.raises(InputError, match="no default grid"):
        run(neighbours, device, x, x)


def test_unsigned_bits_and_exact_comparisons(device):
    @kernel
    def bits(u: k.Read[k.u32], s: k.Read[k.i32], out: k.Write[k.u32]):
        i = k.invocation_id()
        mixed = 0
        mixed ^= u[i] & ~3
        k.atomic_compare_exchange(out, i, 0, (mixed >> 4) + (s[i] < u[i]) + k.bitcast(1.0, k.u32))

    u = np.arange(64, dtype=np.uint32) * 2654435761
    wanted = (u >> 4) + (u > INTEGERS) + 0x3F800000
    assert run(bits, device, u, INTEGERS, 0 * u)[2].tolist() == wanted.tolist()


def test_subgroups_and_assert():
    @kernel
    def lanes(x: k.Read[k.i32], out: k.Write[k.i32]):
        i = k.invocation_id()
        assert x[i] < 20, "too large"
        out[i] = (
            k.subgroup_add(x[i]) + k.subgroup_shuffle(x[i], 0) + k.i32(k.subgroup_ballot(k.subgroup_local_id() < 2))
        )

    rows = INTEGERS.reshape(2, 32)
    assert (
        run(lanes, REFERENCE, INTEGERS, 0 * INTEGERS)[1].tolist()
        == np.repeat(rows.sum(1) + rows[:, 0] + 3, 32).tolist()
    )
    with pytest.raises(OutOfRangeError, match="too large"):
        run(lanes, REFERENCE, INTEGERS + 30, INTEGERS)


def test_an_error_underlines_the_users_code(define):
    with pytest.raises(OutOfRangeError) as caught:
        kernel(define("é = 1 + x[-1]"))
    assert caught.value.cause.splitlines()[1:] == ["  mine.py:5, in kernel f", "    é = 1 + x[-1]", "            ^^^^^"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("if i: y = 1\nout[i] = y", "y may not have a value"),
        ("for j in range(i): pass\nout[i] = j", "j may not have a value"),
        ("x[i] = 1", "declared as Read"),
        ("out[i] = x[i] / 2", "cannot take f32"),
        ("out[i / 2] = 1", "must be an integer"),
        ("out[i] = 2**31", "i32 cannot hold"),
        ("out[i] = x[i] + k.u32(1)", "mixes a u32"),
        ("y = x[i]\ny = 0.5", "y is i32 elsewhere"),
        ("out[i] = x", "Expected a number"),
        ("out = x[i]", "must be named once"),
        ("out[i] = x[i, i]", "2 indices"),
        ("out[i] = i << 32", "shifted by 32"),
        ("out[i] = missing", "'missing' is not defined"),
        ("out[i] = 1 // 0", "ZeroDivisionError"),
        ("out[i] = k.exp(1)", "from `math` or NumPy"),
        ("out[i] = (1, 2)[i]", "own arrays"),
        ("out[i] = k.local_id(3)", "axis"),
        ("k.atomic_add(out, 1)", "missing a required argument"),
        ("print(i)", "cannot call print"),
        ("out[i] == 1", "dropped"),
        ("while i: pass", "leave early with break"),
        ("for j in range(0, 4, 0): pass", "step of zero"),
        ("out[:] = 1", "Slice"),
        ("return i", "returns no value"),
        ("if i: t = k.workgroup_array(k.f32, 4)", "outside any branch"),
        ("t = k.workgroup_array(k.f32, i)", "must be a constant"),
        ("t = k.workgroup_array(k.f32, 4); k.atomic_add(t, 0, 1)", "no atomics"),
    ],
)
def test_refusals_name_the_cause_and_the_line(define, body, words):
    with pytest.raises(VyrelabError, match=words) as caught:
        kernel(define(body))
    assert f"mine.py:{5 + body.count(chr(10))}" in caught.value.cause


def test_faults_in_a_signature(define):
    with pytest.raises(InputTypeError, match="x has no type"):
        kernel(define("pass", "x"))
    with pytest.raises(InputTypeError, match="float64"):
        k.Read[np.float64]
    with pytest.raises(UnsupportedError, match="source"):
        kernel(lambda: None)
    with pytest.raises(UnsupportedError, match="only inside a kernel"):
        k.barrier()


def test_sizes_and_the_default_grid():
    function = kernel(branches)
    assert function._bind([np.zeros((10, 100), np.int32), INTEGERS[:3]]).grid == (16, 1, 1)
    with pytest.raises(InputError, match="needs the size of x, out"):
        as_program(function)
    with pytest.raises(InputTypeError, match="is i32, and got f32"):
        function._bind([np.zeros(1, np.float32), INTEGERS[:1]])
    with pytest.raises(InputTypeError, match="outputs included"):
        function._bind([INTEGERS[:1]])


def test_a_changed_constant_is_never_stale():
    settings, shift = SimpleNamespace(scale=[2.0]), 1

    @kernel
    def scaled(out: k.Write[k.f32, 4]):
        out[0] = settings.scale[0] + shift

    assert scaled.program() is as_program(scaled)
    settings.scale[0] = 3.0
    assert scaled.program().body[0].value.value == 4
    shift = 2
    assert scaled.program().body[0].value.value == 5


def test_a_kernel_in_a_notebook_cell():
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    shell = InteractiveShell(user_ns={"k": k, "kernel": kernel}, config=Config(HistoryManager={"enabled": False}))
    try:
        shell.run_cell("x = 1\n@kernel\ndef one(out: k.Write[k.u32, 4]):\n    out[0] = x").raise_error()
        assert shell.user_ns["one"].program().body[0].source == Source("In[1]", 4, "out[0] = x")
    finally:
        shell.restore_sys_module_state()


def test_source_lines():
    here = caller_source()
    assert (here.file, here.text) == ("test_kernel.py", "here = caller_source()")
    assert np.apply_along_axis(lambda _: caller_source().file, 0, [1]) == "test_kernel.py"
    assert source_at("/tmp/ipykernel_123/456.py", 1).file == "cell"
