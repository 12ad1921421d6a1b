"""nbval checks that the saved outputs are true. These check that they say what the tutorials promise."""

import re
from pathlib import Path

import nbformat
import pytest

from vyrelab.fusion.codes import CODES

FOLDER = Path(__file__).parents[2] / "notebooks"


def shown(cell):
    return "".join(output.get("text") or output["data"]["text/plain"] for output in cell.outputs)


@pytest.fixture(scope="module")
def sections():
    found, cells = {}, []
    for cell in nbformat.read(FOLDER / "02-rejection-codes.ipynb", 4).cells:
        if heading := re.match(r"## (\w+)", cell.source):
            cells = found[heading[1]] = []
        elif cell.cell_type == "code":
            cells.append(cell)
    return found


def test_every_code_has_a_section_in_order(sections):
    assert list(sections) == list(CODES)


@pytest.mark.parametrize("code", CODES)
def test_the_example_is_refused_and_the_fix_is_not(sections, code):
    example, fix = sections[code]
    assert not example.metadata.get("tags") and not fix.metadata.get("tags"), "nbval must compare both"
    assert code in shown(example)
    assert re.fullmatch(r"(dispatches: 1\n)+|<.*: legal>|\(<Node loop_0: .*>,\)", shown(fix))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_tutorial_is_saved_whole_and_its_links_lead_somewhere(path):
    cells = nbformat.read(path, 4).cells
    code = [cell for cell in cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert not [out for cell in code for out in cell.outputs if "traceback" in out or out.get("name") == "stderr"]
    links = [link for cell in cells if cell not in code for link in re.findall(r"\]\(([^)]+)\)", cell.source)]
    assert [link for link in links if not (FOLDER / link).exists()] == []
