import json
from pathlib import Path

import pytest

from vyrelab import lang as k
from vyrelab.frontend.kernel.decorator import kernel
from vyrelab.fusion.divergence import (
    divergence_report,
    has_divergent_invocation_gated_store,
    has_launch_geometry_dependent_write,
)
from vyrelab.ir.program import Program

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "cases/divergence.jsonl").read_text().splitlines()]


def report_on(name):
    return divergence_report(Program.from_dict(next(c["program"] for c in CASES if c["program"]["name"] == name)))


def test_every_case_gets_vyres_verdicts():
    assert len(CASES) == 411
    for case in CASES:
        program = Program.from_dict(case["program"])
        wanted = case["divergent_invocation_gated_store"], case["launch_geometry_dependent_write"]
        assert (has_divergent_invocation_gated_store(program), has_launch_geometry_dependent_write(program)) == wanted
        report = divergence_report(program)
        assert (report.divergent_invocation_gated_store, report.launch_geometry_dependent_write) == wanted
        assert any(finding.blind is None for finding in report.findings) or report.false_alarms or not wanted[1]


@pytest.mark.parametrize(
    ("name", "marked", "why"),
    [
        ("assigned_under_a_gate", {"if invocation_id.x == 0u:": "taint", "x = 1u": "taint"}, "not by the gate"),
        ("carried_round_a_loop", {"x = invocation_id.x": "taint"}, "next iteration"),
        ("assigned_in_a_block", {"x = invocation_id.x": "taint"}, "when the block ends"),
        ("early_return", {"if invocation_id.x != 0u:": "taint", "return": "gate"}, "early exit"),
        ("atomic_ticket", {"let slot = atomic_add(acc[0u], 1u)": "taint"}, "result of an atomic on acc"),
    ],
)
def test_the_blind_spots_are_found_and_explained(name, marked, why):
    report = report_on(f"blind_spot_{name}")
    (finding,) = report.findings
    assert report.vyre_is_blind and finding.buffer == "out" and why in finding.blind
    assert {report.lines[line].text.strip(): role for line, role in report.roles.items() if role != "write"} == marked
    assert why in str(report)


def test_a_write_that_only_vyre_suspects():
    report = report_on("clearing_is_undone_after_a_block")
    assert report.launch_geometry_dependent_write and not report.dependent_write
    assert [report.lines[mark.line].text.split("[")[0] for mark in report.false_alarms] == ["  out"]
    assert report.to_frame().empty


def test_findings_point_at_the_users_lines():
    @kernel
    def per_group(out: k.Write[k.u32, 4]):
        group = k.workgroup_id()
        if group < 2:
            out[0] = 1

    report = divergence_report(per_group)
    (finding,) = report.findings
    lines = [mark.source.text for mark in (*finding.taint, finding.gate, finding.write)]
    assert lines == ["group = k.workgroup_id()", "if group < 2:", "out[0] = 1"]
    assert report.to_frame().iloc[0, :7].tolist() == [5, "out", "workgroup_id.x", 4, (3,), False, None]
