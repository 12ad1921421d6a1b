import doctest
import re
import runpy
import tomllib
from operator import attrgetter
from pathlib import Path

import pytest

import vyrelab as vl

ROOT = Path(__file__).parents[1]
ARCHITECTURE = ROOT / "docs" / "architecture.md"
each_page = pytest.mark.parametrize("page", sorted((ROOT / "docs").glob("*.md")), ids=attrgetter("name"))


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page",
    [ARCHITECTURE, *(ROOT / "docs" / f"{name}.md" for name in ("jit", "layouts", "onnx"))],
    ids=attrgetter("name"),
)
def test_the_examples_show_real_output(page):
    text = text_of(page).replace("```", "")  # a closing fence becomes the blank line that ends an example
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    results = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(examples)
    assert results.attempted
    assert not results.failed


def test_the_architecture_lists_the_layers_that_the_linter_holds():
    contracts = tomllib.loads(text_of(ROOT / "pyproject.toml"))["tool"]["importlinter"]["contracts"]
    (layers,) = (contract["layers"] for contract in contracts if contract["type"] == "layers")
    section = text_of(ARCHITECTURE).partition("## Layers")[2].partition("\n## ")[0]
    listed = re.findall(r"^\| `(.*?)` \|", section, re.MULTILINE)
    assert [row.replace("`, `", " | ") for row in listed] == layers


@each_page
def test_the_source_paths_exist(page):
    paths = re.findall(r"`((?:\w+/)+(?:\w+\.(?:py|wgsl))?)`", text_of(page))
    assert [path for path in paths if not (ROOT / path).exists() and not (ROOT / "vyrelab" / path).exists()] == []


@each_page
def test_the_public_names_exist(page):
    for name in re.findall(r"\bvl\.(\w+(?:\.\w+)*)", text_of(page)):
        attrgetter(name)(vl)


@each_page
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_the_reference_has_every_public_name_as_its_docstring_stands():
    written = runpy.run_path(str(ROOT / "docs" / "reference.py"))["page"]()
    assert [name for name in vl.__all__ if f"`vl.{name}" not in written] == []
    assert text_of(ROOT / "docs" / "reference.md") == written, "Run python docs/reference.py"
