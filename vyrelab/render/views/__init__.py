"""Every view, by name. A view is a pure function from an object to HTML: it starts no work on any device."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from vyrelab.render.views import decisions, plans, programs, runtime, traversal

_VIEWS: dict[str, Callable[..., Markup]] = {
    view.__name__: view
    for view in (
        *(programs.program, programs.program_graph, programs.wgsl, programs.kernel_function),
        programs.divergence_report,
        *(plans.plan, plans.fusion_graph, plans.group, plans.snapshot),
        *(decisions.pair_decision, decisions.decision, decisions.explanation, decisions.witness),
        decisions.verification,
        *(runtime.device, runtime.device_array, runtime.profile, runtime.comparison),
        *(traversal.csr_graph, traversal.bfs_result, traversal.batch_result, traversal.launch_plan, traversal.path),
    )
}


def html(name: str, subject: Any, **options: Any) -> str:
    """The view as a fragment of HTML.

    "plan", and "fusion_graph" (its picture alone), can highlight a `group=` position or an `edge=` (producer,
    consumer) pair of names. "bfs_result" can highlight a `level=`. "path" draws what `path_to` returns, with
    arrowheads if it is given the search's `direction=`.
    """
    return str(_VIEWS[name](subject, **options))


def bundle(name: str, subject: Any) -> dict[str, Any]:
    """What `_repr_mimebundle_` returns."""
    return {"text/plain": str(subject) if name == "wgsl" else repr(subject), "text/html": html(name, subject)}
