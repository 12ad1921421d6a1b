import ast
import inspect
import subprocess
import sys
from pathlib import Path

import vyrelab as vl

PACKAGE = Path(vl.__file__).parent
# A part imports only itself and parts of a lower layer. Whatever is not listed is a module at the top.
LAYERS = {"errors": 0, "files": 1, "render": 1, "ir": 2, "codegen": 3, "frontend": 4, "runtime": 4}
LAYERS |= {"fusion": 5, "traversal": 5}
TOP = 6


def imported(node):
    """Every module that is imported at run time, inside functions too."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_imports_run_one_way_and_only_the_runtime_sees_wgpu():
    faults = []
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for module in imported(ast.parse(path.read_text(encoding="utf-8"))):
            root, other, *_ = (*module.split("."), "")
            upwards = root == "vyrelab" and other != part and LAYERS.get(other, TOP) >= LAYERS.get(part, TOP + 1)
            if upwards or (root == "wgpu" and part != "runtime"):
                faults.append(f"{path.relative_to(PACKAGE)} imports {module}")
    assert faults == []


def test_importing_and_planning_load_nothing_heavy_and_open_no_device():
    script = """
import sys, numpy as np, vyrelab as vl
vl.wgsl(vl.plan_fusion(vl.trace(vl.workloads.softmax, np.ones((2, 3), np.float32))))
print(sorted({"wgpu", "pandas", "scipy", "matplotlib", "ipywidgets", "jinja2", "pygraphviz"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_every_public_function_has_an_example():
    functions = [name for name in vl.__all__ if inspect.isfunction(getattr(vl, name))]
    assert len(functions) > 20
    assert [name for name in functions if ">>>" not in (getattr(vl, name).__doc__ or "")] == []
