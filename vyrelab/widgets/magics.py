"""The `%vyre` magic."""

import ast
from contextlib import suppress
from typing import Any

from IPython.core.magic import needs_local_scope, no_var_expand
from IPython.display import display

from vyrelab.errors import InputError
from vyrelab.jit import jit
from vyrelab.jit.calls import Jitted

_STAND_IN = "_vyre_show"


def register(shell: Any) -> None:
    @no_var_expand
    @needs_local_scope
    def vyre(line: str, local_ns: dict[str, Any]) -> None:
        """Show the plan and the profile of one call, as in `%vyre f(x, scale=2)`. The arrays are left unchanged.

        The function runs once. If it has breaks, they are shown with the plans between them.
        A function made by `vl.jit` keeps its options: `%vyre vl.jit(f, rules="vyre")(x)`.
        """
        eval(_redirected(line), {**shell.user_ns, **local_ns, _STAND_IN: _show})

    shell.register_magic_function(vyre, "line")


def _redirected(line: str) -> Any:
    """`f(x)` compiled as `_show(f, x)`, so that Python itself evaluates the arguments."""
    with suppress(SyntaxError):
        tree = ast.parse(line.strip(), mode="eval")
        if isinstance(call := tree.body, ast.Call):
            call.func, call.args = ast.Name(_STAND_IN, ast.Load()), [call.func, *call.args]
            return compile(ast.fix_missing_locations(tree), "%vyre", "eval")
    raise InputError(f"%vyre takes one call, and got {line.strip()!r}.", "Write %vyre f(x).")


def _show(fn: Any, /, *args: Any, **kwargs: Any) -> None:
    fast = fn if isinstance(fn, Jitted) else jit(fn)
    run = fast.record(*args, **kwargs)
    profile = run.profile()
    if len(run.steps) == len(run.plans) == 1:
        display(run.plans[0])  # a plan shows its last profile
    else:
        display(run, profile)
