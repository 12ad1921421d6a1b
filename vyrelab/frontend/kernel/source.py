"""A kernel function's syntax tree, the names that it captures, and errors that point into it."""

import ast
import builtins
import inspect
import linecache
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FunctionType
from typing import Any

from vyrelab.errors import UnknownNameError, UnsupportedError, VyrelabError
from vyrelab.frontend.source import source_at
from vyrelab.ir.syntax import Source


class KernelSource:
    """A kernel's source. It is read once, when the function is defined, as its file or cell may change afterwards."""

    def __init__(self, function: FunctionType) -> None:
        code = function.__code__
        self.function = function
        self.file = source_at(code.co_filename, code.co_firstlineno).file
        linecache.checkcache(code.co_filename)
        self.lines = linecache.getlines(code.co_filename, function.__globals__)
        self._located: VyrelabError | None = None
        self.tree = self._parse(code.co_firstlineno, code.co_name)

    def _parse(self, first: int, name: str) -> ast.FunctionDef:
        with suppress(SyntaxError, tokenize.TokenError):
            text = "".join(inspect.getblock(self.lines[first - 1 :]))
            if text[:1].isspace():  # an indented def parses only inside a block
                text, first = "if 1:\n" + text, first - 1
            tree = ast.increment_lineno(ast.parse(text), first - 1)
            for node in ast.walk(tree):
                if isinstance(node, ast.FunctionDef) and node.name == name:
                    return node
        cause = f"The source of {name} cannot be read, and a kernel is compiled from its source."
        raise UnsupportedError(cause, "Define it with a plain `def`, in a file or a notebook cell.")

    def line_of(self, node: ast.AST) -> Source:
        line = getattr(node, "lineno", self.tree.lineno)
        return Source(self.file, line, self.lines[line - 1].strip())

    def captured(self, name: str) -> Any:
        function = self.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        with suppress(ValueError, KeyError):  # an empty cell; no such built-in
            if name in cells:
                return cells[name].cell_contents
            return function.__globals__[name] if name in function.__globals__ else vars(builtins)[name]
        raise UnknownNameError(f"The name {name!r} is not defined.", "Define it before the kernel is used.")

    @contextmanager
    def pointing_at(self, node: ast.expr | ast.stmt | ast.arg) -> Iterator[None]:
        """Underlines `node` in an error, unless something inside it has been underlined already."""
        try:
            yield
        except VyrelabError as error:
            if error is not self._located:
                self._located = type(error)(error.cause + self._underlined(node), error.fix)
            raise self._located from None

    def _underlined(self, node: ast.expr | ast.stmt | ast.arg) -> str:
        line = self.lines[node.lineno - 1].rstrip().encode()  # columns count bytes
        before = line[: node.col_offset].decode().lstrip()
        marked = line[node.col_offset : node.end_col_offset if node.end_lineno == node.lineno else None].decode()
        heading = f"\n  {self.file}:{node.lineno}, in kernel {self.tree.name}"
        return f"{heading}\n    {self.line_of(node).text}\n    {' ' * len(before)}{'^' * len(marked)}"
