"""The one way up: an object asks for another form of itself, and only then is the layer that makes it imported."""

from importlib import import_module
from typing import Any

_MAKERS = {
    "mimebundle": "render.views",
    "graphviz": "render.exports",
    "svg": "render.exports",
    "report": "render.exports",
    "chrome_trace": "render.exports",
    "applied": "jit.eager",
    "node_kernel": "codegen.lower",
    "kernel_kind": "codegen.placement",
}


def form_of(subject: object, form: str, *options: Any) -> Any:
    """`subject`, as the function named `form` gives it."""
    return getattr(import_module(f"vyrelab.{_MAKERS[form]}"), form)(subject, *options)


class Shown:
    """An object that a notebook shows with the view registered for its type."""

    __slots__ = ()

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        return form_of(self, "mimebundle")
