"""Write stdlib.tsv.xz: the program graph of the standard library of the Python that runs this script.

The source is parsed with `ast`, never imported. README.md, beside this file, says what is resolved and what is not.
"""

from __future__ import annotations

import ast
import builtins
import lzma
import platform
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.util import resolve_name
from pathlib import Path

TEST_PACKAGES = {"test", "tests", "idle_test"}


@dataclass(eq=False)
class Scope:
    """A module, class or function. A name may have several bindings, as in the two branches of an `if`."""

    name: str
    node: ast.AST
    parent: Scope | None
    package: str
    bindings: dict[str, list[str | ast.expr]] = field(default_factory=lambda: defaultdict(list))
    star_imports: list[str] = field(default_factory=list)
    imports: list[str] = field(default_factory=list)
    calls: list[ast.expr] = field(default_factory=list)


def source_files(root: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root).with_suffix("").parts
        if parts[0] in sys.stdlib_module_names and not TEST_PACKAGES.intersection(parts):
            yield ".".join(parts).removesuffix(".__init__"), path


class Library:
    def __init__(self, root: Path) -> None:
        self.scopes: list[Scope] = []
        self._under_way: set[tuple[Scope, str]] = set()  # lookups can be circular
        for name, path in source_files(root):
            package = name if path.stem == "__init__" else name.rpartition(".")[0]
            self._collect(Scope(name, ast.parse(path.read_bytes()), None, package))
        self.named: dict[str, list[Scope]] = defaultdict(list)
        for scope in self.scopes:
            self.named[scope.name].append(scope)
        self.modules = {scope.name for scope in self.scopes if scope.parent is None} | sys.stdlib_module_names

    def _collect(self, scope: Scope) -> None:
        self.scopes.append(scope)
        pending: list[ast.AST] = list(scope.node.body)
        if isinstance(scope.node, ast.FunctionDef | ast.AsyncFunctionDef):
            parameters = [node.arg for node in ast.walk(scope.node.args) if isinstance(node, ast.arg)]
            scope.bindings.update({name: [] for name in parameters})
            if isinstance(scope.parent.node, ast.ClassDef) and parameters[:1] in (["self"], ["cls"]):
                scope.bindings[parameters[0]].append(scope.parent.name)
        while pending:
            match node := pending.pop():
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    scope.bindings[node.name].append(f"{scope.name}.{node.name}")
                    scope.calls += [it for it in node.decorator_list if not isinstance(it, ast.Call)]
                    pending += node.decorator_list
                    self._collect(Scope(f"{scope.name}.{node.name}", node, scope, scope.package))
                    continue
                case ast.Import():
                    for alias in node.names:
                        top = alias.name.partition(".")[0]
                        scope.bindings[alias.asname or top].append(alias.name if alias.asname else top)
                        scope.imports.append(alias.name)
                case ast.ImportFrom():
                    module = resolve_name("." * node.level + (node.module or ""), scope.package)
                    scope.imports += [module, *(f"{module}.{alias.name}" for alias in node.names)]
                    for alias in node.names:
                        if alias.name == "*":
                            scope.star_imports.append(module)
                        else:
                            member = ast.Attribute(ast.Constant(Absolute(module)), alias.name)
                            scope.bindings[alias.asname or alias.name].append(member)
                case ast.Assign(targets=[ast.Name(name)], value=ast.Name() | ast.Attribute() as value):
                    scope.bindings[name].append(value)
                case ast.Name(name, ast.Store()):
                    scope.bindings.setdefault(name, [])
                case ast.Call(function):
                    scope.calls.append(function)
            pending += ast.iter_child_nodes(node)

    def resolve(self, expression: str | ast.expr, scope: Scope) -> set[str]:
        """The full names that an expression may stand for."""
        match expression:
            case str(name) | ast.Constant(Absolute() as name):
                return {str(name)}
            case ast.Name(name):
                outer: Scope | None = scope
                while outer:
                    visible = outer is scope or not isinstance(outer.node, ast.ClassDef)
                    if visible and ((found := self._lookup(outer, name)) or name in outer.bindings):
                        return found
                    outer = outer.parent
                return {f"builtins.{name}"} if name in vars(builtins) else set()
            case ast.Attribute(ast.Call(ast.Name("super")), name) if scope.parent:
                return self._inherited(scope.parent, name)
            case ast.Attribute(value, name):
                return {member for owner in self.resolve(value, scope) for member in self._member(owner, name)}
        return set()

    def _lookup(self, scope: Scope, name: str) -> set[str]:
        if (scope, name) in self._under_way:
            return set()
        self._under_way.add((scope, name))
        found = {it for binding in scope.bindings.get(name, []) for it in self.resolve(binding, scope)}
        if name not in scope.bindings:
            sources = [source for module in scope.star_imports for source in self.named.get(module, [])]
            found = {it for source in sources for it in self._lookup(source, name)} | self._inherited(scope, name)
        self._under_way.remove((scope, name))
        return found

    def _member(self, owner: str, name: str) -> set[str]:
        scopes = [it for it in self.named.get(owner, []) if isinstance(it.node, ast.Module | ast.ClassDef)]
        found = {it for scope in scopes for it in self._lookup(scope, name)}
        # What a module has but its source does not bind is a submodule, or written in C, as os.system is.
        is_unbound = owner in self.modules and not any(name in scope.bindings for scope in scopes)
        return found or ({f"{owner}.{name}"} if is_unbound or f"{owner}.{name}" in self.modules else set())

    def _bases(self, scope: Scope) -> list[str]:
        written = scope.node.bases if isinstance(scope.node, ast.ClassDef) else []
        return [base for it in written for base in sorted(self.resolve(it, scope.parent)) if base != scope.name]

    def _inherited(self, scope: Scope, name: str) -> set[str]:
        return next(filter(None, (self._member(base, name) for base in self._bases(scope))), set())

    def edges(self) -> Iterator[tuple[str, str, str]]:
        for scope in self.scopes:
            if scope.parent:
                yield scope.parent.name, scope.name, "contains"
            yield from ((scope.name, module, "imports") for module in scope.imports if module in self.modules)
            yield from ((scope.name, base, "inherits") for base in self._bases(scope))
            for callee in {it for call in scope.calls for it in self.resolve(call, scope)}:
                constructors = set() if callee in self.modules else self._member(callee, "__init__")
                yield from ((scope.name, it, "calls") for it in [callee, *constructors])


class Absolute(str):
    """A module's full name, where an expression would otherwise be looked up in a scope."""


def main() -> None:
    library = Library(Path(sysconfig.get_path("stdlib")))
    edges = set(library.edges())
    # Functions written in C have no scope, but their module holds them all the same.
    for name in {target for _, target, _ in edges} - library.named.keys() - library.modules:
        edges.add((name.rpartition(".")[0], name, "contains"))
    lines = [f"# The standard library of CPython {platform.python_version()}", "source\ttarget\tkind"]
    lines += map("\t".join, sorted(edges))
    Path(__file__).with_name("stdlib.tsv.xz").write_bytes(lzma.compress("\n".join([*lines, ""]).encode()))
    print(f"{len(edges):,} edges")


if __name__ == "__main__":
    main()
