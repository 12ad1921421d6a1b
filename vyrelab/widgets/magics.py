"""The `%vyre` magic."""

import ast
import linecache
from typing import Any

from IPython.core.magic import needs_local_scope, no_var_expand
from IPython.display import display

from vyrelab.errors import InputError, note_if_the_users
from vyrelab.frontend.numpy.trace import is_array
from vyrelab.ir.trees import leaves
from vyrelab.jit import jit
from vyrelab.jit.calls import Jitted, unwrapped
from vyrelab.wording import unused_name, visible

_FILE = "%vyre"
_CONVERSIONS = ("astype", "reshape", "copy", "asarray", "ascontiguousarray", "to_device")
_LAZY = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_HOLDERS = (ast.Name, ast.List, ast.Tuple, ast.Dict, ast.Starred, ast.keyword)


def register(shell: Any) -> None:
    @no_var_expand
    @needs_local_scope
    def vyre(line: str, local_ns: dict[str, Any]) -> None:
        """Show the plan and the profile of an expression, as in `%vyre np.log(f(x, scale=2))`.

        It runs once, and leaves the arrays unchanged. If it has breaks, they are shown with the plans between them.
        A function made by `vl.jit` lends it its options: `%vyre vl.jit(f, rules="vyre")(x)`.
        """
        _Expression(line.strip(), {**shell.user_ns, **local_ns}).show()

    shell.register_magic_function(vyre, "line")


class _Expression(ast.NodeTransformer):
    """A line, as a function of its data. Visiting evaluates each part that only makes or picks data, and names it."""

    def __init__(self, line: str, names: dict[str, Any]) -> None:
        self._line, self._names = line, names
        try:
            self._root = ast.parse(line, mode="eval").body
        except SyntaxError:
            raise InputError(f"%vyre takes one expression, and got {line!r}.", "Write %vyre f(x).") from None

    def show(self) -> None:
        linecache.cache[_FILE] = len(self._line), None, [self._line], _FILE
        root = self._root = self._with_parts_visited(self._root)
        if isinstance(root, ast.Call) and not any(map(self._computes, ast.iter_child_nodes(root))):
            # One call, which keeps its own name and those of its parameters.
            stand_in = self._named("show", _show)
            self._evaluated(ast.Call(stand_in, [root.func, *root.args], root.keywords))
            return
        if not self._computes(root):
            raise InputError(f"{self._line} computes nothing from an array.", "Write %vyre f(x).")
        used = dict.fromkeys(node.id for node in ast.walk(root) if isinstance(node, ast.Name))
        arrays = [name for name in used if self._holds_arrays(name)]
        parameters = ast.arguments([], list(map(ast.arg, arrays)), None, [], [], None, [])
        fn = self._evaluated(ast.Lambda(parameters, root))
        fn.__name__ = "the expression" if {*"<>"} & {*self._line} else visible(self._line, 60)  # a graph drops those
        options = next((unwrapped(each)[1] for each in map(self._names.get, used) if isinstance(each, Jitted)), {})
        _show(jit(fn, **options), *map(self._names.get, arrays))

    def visit(self, node: Any) -> Any:
        node = self._with_parts_visited(node)
        if isinstance(node, ast.Call | ast.Attribute | ast.Subscript) and self._is_data(node):
            return self._named("data", self._evaluated(node))
        return node

    def _with_parts_visited(self, node: Any) -> Any:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):  # a method stays with its array
            self.generic_visit(node.func)
            node.args, node.keywords = [*map(self.visit, node.args)], [*map(self.visit, node.keywords)]
            return node
        return node if isinstance(node, _LAZY) else self.generic_visit(node)

    def _is_data(self, node: ast.AST) -> bool:
        """Whether it reads no array, or only picks from one or converts it."""
        match node:
            case ast.Attribute(value=ast.Name()):
                return True
            case ast.Subscript(value=ast.Name(), slice=index):
                return not self._reads_arrays(index)
            case ast.Call(func=ast.Attribute(value=ast.Name(), attr=name) | ast.Name(id=name)) if name in _CONVERSIONS:
                return not any(map(self._computes, [*node.args, *node.keywords]))
        return not self._reads_arrays(node)

    def _computes(self, node: ast.AST) -> bool:
        if isinstance(node, _HOLDERS):
            return any(map(self._computes, ast.iter_child_nodes(node)))
        return self._reads_arrays(node)

    def _reads_arrays(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Name):
            return self._holds_arrays(node.id)
        return not isinstance(node, ast.Lambda) and any(map(self._reads_arrays, ast.iter_child_nodes(node)))

    def _holds_arrays(self, name: str) -> bool:
        return any(map(is_array, leaves(self._names.get(name))))

    def _named(self, wanted: str, value: Any) -> ast.Name:
        name = unused_name(
            wanted, {*self._names, *(each.id for each in ast.walk(self._root) if isinstance(each, ast.Name))}
        )
        self._names[name] = value
        return ast.Name(name, ast.Load())

    def _evaluated(self, node: ast.expr) -> Any:
        try:
            return eval(compile(ast.fix_missing_locations(ast.Expression(node)), _FILE, "eval"), self._names)
        except Exception as error:
            note_if_the_users(error)
            raise


def _show(fn: Any, /, *args: Any, **kwargs: Any) -> None:
    fast = fn if isinstance(fn, Jitted) else jit(fn)
    run = fast.record(*args, **kwargs)
    profile = run.profile()
    if len(run.steps) == len(run.plans) == 1:
        display(run.plans[0])  # a plan shows its last profile
    else:
        display(run, profile)
