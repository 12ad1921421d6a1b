"""Plain data in; HTML, DOT, SVG and plots out."""

from collections.abc import Callable
from typing import Any


def shown_as(view: str) -> Callable[..., dict[str, Any]]:
    """A `_repr_mimebundle_` that hands its object to a view. The views are only imported when something is shown."""

    def mimebundle(self: Any, include: Any = None, exclude: Any = None) -> dict[str, Any]:
        from vyrelab.render.views import bundle

        return bundle(view, self)

    return mimebundle
