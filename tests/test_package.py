import ast
import inspect
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import vyrelab as vl

PACKAGE = Path(vl.__file__).parent
# Members of other libraries' objects: named tuples, ipywidgets' options and Python's frames, then wgpu's handles.
FOREIGN = {"_replace", "_asdict", "_fields", "_options_values", "_getframe", "_repr_mimebundle_"}
FOREIGN |= {"_internal", "_create_adapter"}


def test_no_module_reaches_into_the_underscored_names_of_another_package():
    defined, used = defaultdict(set), defaultdict(set)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined[path.parent].add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined[path.parent].add(node.id)
            elif isinstance(node, ast.Attribute):
                (defined if ast.unparse(node.value) == "self" else used)[path.parent].add(node.attr)
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("vyrelab"):
                used[path.parent].update(alias.name for alias in node.names)
    strays = {(folder.name, name) for folder in used for name in used[folder] - defined[folder] - FOREIGN}
    assert {(folder, name) for folder, name in strays if name.startswith("_") and not name.endswith("__")} == set()


def test_importing_and_planning_load_nothing_heavy_and_open_no_device():
    script = """
import sys, numpy as np, vyrelab as vl
vl.wgsl(vl.plan_fusion(vl.trace(vl.workloads.softmax, np.ones((2, 3), np.float32))))
print(sorted({"wgpu", "pandas", "scipy", "matplotlib", "ipywidgets", "graphviz", "pygraphviz"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_every_public_function_has_an_example():
    functions = [name for name in vl.__all__ if inspect.isfunction(getattr(vl, name))]
    assert len(functions) > 20
    assert [name for name in functions if ">>>" not in (getattr(vl, name).__doc__ or "")] == []
