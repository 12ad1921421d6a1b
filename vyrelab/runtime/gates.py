"""Steps that do nothing once a flag is set, so that a GPU can be given more turns of a repeat than it will need."""

from dataclasses import replace

from vyrelab.codegen.launches import covering_grid
from vyrelab.codegen.tiles import THREADS
from vyrelab.ir import syntax as ir
from vyrelab.ir.index import ceil_div
from vyrelab.ir.program import Program
from vyrelab.ir.types import U32
from vyrelab.runtime.schedule import Copy, Dispatch, Flag, Repeat, Schedule, Step


def gated(step: Step, flag: Flag, schedule: Schedule) -> Step:
    """The step, behind a test of the flag. That takes one more binding. A step that uses the flag has no test."""
    if isinstance(step, Repeat):
        return replace(step, steps=tuple(gated(each, flag, schedule) for each in step.steps))
    if not isinstance(step, Dispatch):
        words = ceil_div(schedule.slots[step.buffers[-1] - len(schedule.given)].nbytes, U32.size)
        if not words:
            return step
        program = _word_by_word(words, copies=isinstance(step, Copy))
        step = Dispatch(step.name, program, covering_grid(program.body, program.workgroup_size), step.buffers)
    if flag.buffer in step.buffers:
        return step
    assert isinstance(step.code, Program)
    gate = ir.Buffer(f"done#{flag.buffer}", U32, flag.word + 1, "read")
    test = ir.If(ir.Binop("ne", ir.Load(gate.name, ir.u32(flag.word), in_range=True), ir.u32(0)), (ir.Return(),))
    body = (replace(each, body=(test, *each.body)) if isinstance(each, ir.Section) else each for each in step.code.body)
    program = replace(step.code, buffers=(*step.code.buffers, gate), body=tuple(body))
    return replace(step, code=program, buffers=(*step.buffers, flag.buffer))


def _word_by_word(words: int, copies: bool) -> Program:
    """A copy or a clear as a program, as a device's own cannot be skipped, and ends the pass that it is in."""
    source, target, i = (
        ir.Buffer("from", U32, words, "read"),
        ir.Buffer("to", U32, words, "read_write"),
        ir.InvocationId(0),
    )
    store = ir.Store("to", i, ir.Load("from", i, in_range=True) if copies else ir.u32(0), in_range=True)
    body = (ir.Section("copy", (words, 1, 1), (store,)),)
    return Program("copy", (THREADS, 1, 1), (source, target) if copies else (target,), body)
