import pytest

from vyrelab.ir import syntax as ir
from vyrelab.ir.paths import element_at
from vyrelab.ir.program import Program
from vyrelab.ir.text import expr_text, program_lines

A, B, C = map(ir.Var, "abc")


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (ir.Binop("sub", ir.Binop("sub", A, B), C), "a - b - c"),
        (ir.Binop("sub", A, ir.Binop("sub", B, C)), "a - (b - c)"),
        (ir.Binop("lt", ir.Binop("add", ir.Binop("mul", A, B), C), A), "a * b + c < a"),
        (ir.Binop("eq", ir.Binop("and", A, B), C), "(a & b) == c"),
        (ir.Unop("neg", ir.Unop("neg", A)), "-(-a)"),
        (ir.Unop("neg", ir.lit("i32", 1)), "-(1i)"),
        (ir.Binop("max", ir.lit("f32", 0.1), ir.lit("f32", "-inf")), "max(0.1, -inf)"),
        (ir.Lane(ir.Load("v", A, wide=True), 2), "v.x4[a].z"),
        (ir.Atomic("compare_exchange", "m", A, B, C), "atomic_compare_exchange(m[a], b, expected=c)"),
        (ir.Select(ir.lit("bool", True), ir.Var("true"), ir.Var("1u")), "select(true, 'true', '1u')"),
        (ir.Load("a\n<b>", ir.Var("größe")), r"'a\n<b>'[größe]"),
    ],
)
def test_expressions(expr, text):
    assert expr_text(expr) == text


def test_each_line_knows_its_statement():
    loop = ir.Loop("k", ir.u32(0), ir.BufLen("m"), (ir.Barrier("grid"),))
    program = Program("p", (1, 1, 1), (ir.Buffer("m", "f32", 2, "read"),), (ir.If(A, (), (loop, ir.Return())),))
    lines = program_lines(program)
    assert lines[1:] == [
        ("  read m: f32[2]", ("buffers", 0)),
        ("  if a:", ("body", 0)),
        ("    pass", ("body", 0, "then")),
        ("  else:", ("body", 0, "otherwise")),
        ("    for k in range(0u, buf_len(m)):", ("body", 0, "otherwise", 0)),
        ("      barrier(grid)", ("body", 0, "otherwise", 0, "body", 0)),
        ("    return", ("body", 0, "otherwise", 1)),
    ]
    assert element_at(program, lines[5].path) is loop
