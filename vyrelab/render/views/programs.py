"""Views of code: programs, kernels, shaders, program graphs and divergence reports."""

from markupsafe import Markup

from vyrelab.codegen.wgsl import Wgsl
from vyrelab.frontend.kernel.decorator import KernelFunction
from vyrelab.fusion.divergence import DivergenceReport, Finding
from vyrelab.fusion.groups import Group
from vyrelab.ir.graph import ProgramGraph
from vyrelab.ir.program import Program
from vyrelab.render import blocks, diagrams
from vyrelab.render.blocks import badge, beside, callout, card, hints, image, join, line, mono, more, notes, table, tag
from vyrelab.render.listings import listing, quoted
from vyrelab.render.palette import AMBER, BLUE, GREY, RED
from vyrelab.render.svg import to_svg
from vyrelab.wording import counted, listed

_ROLE_COLOURS = {"taint": BLUE, "gate": AMBER, "write": RED}
_MOST_FINDINGS = 10
MOST_LOOPS = 4  # in one view, at any depth; each has a picture to lay out


def program(subject: Program) -> Markup:
    badges = badge(f"workgroup size {subject.workgroup_size}"), badge(counted(len(subject.buffers), "buffer"))
    code = listing(str(subject).split("\n"), "program")
    return card("Program", subject.name, badges, code, hints("vl.wgsl(program)", "vl.divergence_report(program)"))


def kernel_function(kernel: KernelFunction) -> Markup:
    code = listing(kernel.text.splitlines(), "python")
    sized = None not in kernel.parameter_shapes.values()
    call = f"{kernel.name}.program({'' if sized else 'size'})"
    badges = [badge(f"workgroup size {kernel.workgroup_size}")]
    return card("Kernel", kernel.name, badges, code, hints(call, f"vl.wgsl({call})"))


def wgsl(text: Wgsl) -> Markup:
    lines = text.splitlines()
    badges = badge(counted(text.count("@compute"), "entry point")), badge(counted(len(lines), "line"))
    return card("Shader", "WGSL", badges, listing(lines, "wgsl"))


def program_graph(graph: ProgramGraph) -> Markup:
    counts = {"node": graph.nodes, "input": graph.inputs, "output": graph.outputs}
    badges = (badge(counted(len(items), noun)) for noun, items in counts.items())
    body = nodes_of(graph)
    loops = list(diagrams.loops_in(graph.nodes))
    steps = (
        blocks.inset(
            blocks.heading(f"A step of {node.name}", diagrams.steps_of(loop)),
            nodes_of(loop.body),
        )
        for node, loop in loops[:MOST_LOOPS]
    )
    rest = more(len(loops) - MOST_LOOPS, "loops"), hints("graph.to_frame()", "vl.plan_fusion(graph)")
    return card("Program graph", graph.name, badges, body, *steps, *rest)


def nodes_of(subject: ProgramGraph | Group, drawn: bool = True) -> Markup:
    """All that it computes: drawn, listed, and as the user's lines. If it is not `drawn`, the lines come first."""
    graph, positions = diagrams.computed_by(subject)
    if not positions:
        return line("It has no nodes.")
    nodes, again = [graph.nodes[position] for position in positions], getattr(subject, "recomputed", ())
    rows = (
        (
            join(mono(node.name), badge("recomputed") if node in again else None, between=" "),
            mono(listed(node.inputs.values(), len(node.inputs), 4)),
            mono(listed((graph.flow.named[v].signature for v in node.outputs.values()), len(node.outputs), 3)),
            node.source and f"{node.source.file}:{node.source.line}",
        )
        for node in nodes
    )
    listed_nodes = table("node|reads|gives|from", rows, len(nodes), diagrams.MOST_BOXES)
    lines = quoted(*(node.source for node in nodes))
    if not drawn:
        return lines + blocks.folded(counted(len(nodes), "node"), listed_nodes)
    picture = image(lambda: to_svg(diagrams.dataflow(subject)), f"The dataflow of {counted(len(nodes), 'node')}")
    return beside(picture, listed_nodes, lines)


def divergence_report(report: DivergenceReport) -> Markup:
    badges = [badge(counted(len(report.findings), "dependent write"), AMBER if report.findings else GREY)]
    if report.vyre_is_blind:
        badges.append(badge("✗ vyre is blind here", RED))
    answers = [
        ("vyre", "a store under an if that names an id", report.divergent_invocation_gated_store),
        ("vyre", "a write that depends on the launch geometry", report.launch_geometry_dependent_write),
        ("vyrelab", "a write that can differ between invocations", report.dependent_write),
    ]
    rows = ((who, what, tag("b", "", "yes") if found else "no") for who, what, found in answers)
    marks = {mark.line: ("alarm", GREY) for mark in report.false_alarms}
    marks |= {k: (role, _ROLE_COLOURS[role]) for k, role in report.roles.items()}
    alarms = listed((mark.line + 1 for mark in report.false_alarms), len(report.false_alarms))
    return card(
        "Divergence",
        report.name,
        badges,
        table("test of|is there|answer", rows, len(answers)),
        listing([each.text for each in report.lines], "program", marks),
        *map(_finding, report.findings[:_MOST_FINDINGS]),
        more(len(report.findings) - _MOST_FINDINGS, "writes"),
        alarms and callout(GREY, f"False alarm: vyre flags line {alarms}, but every invocation writes the same."),
        hints("report.to_frame()"),
    )


def _finding(finding: Finding) -> Markup:
    who = "invocations" if finding.within_workgroup else "workgroups"
    steps = [f"line {mark.line + 1}" for mark in finding.taint]
    steps = steps if len(steps) < 10 else [*steps[:4], "…", *steps[-4:]]
    if finding.gate:
        steps.append(f"the gate on line {finding.gate.line + 1}")
    path = join(mono(finding.origin), *steps, "the write", between=" → ")
    return callout(
        RED if finding.blind else AMBER,
        line(f"Line {finding.write.line + 1}: the write to ", mono(finding.buffer), f" differs between {who}."),
        quoted(finding.write.source),
        notes(("path", path), ("vyre is blind", finding.blind)),
    )
