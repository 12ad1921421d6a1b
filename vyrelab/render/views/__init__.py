"""Every view, by the type that it shows. A view is a pure function from an object to HTML, and starts no work."""

from functools import singledispatch
from typing import Any

from markupsafe import Markup

from vyrelab.errors import InputTypeError
from vyrelab.jit.recording import Recording
from vyrelab.render.views import decisions, plans, programs, recordings, runtime, traversal


@singledispatch
def html(subject: Any, **options: Any) -> Markup:
    """The view of an object, as a fragment of HTML.

    A search can highlight a `level=`.
    """
    raise InputTypeError(f"A {type(subject).__name__} has no view.", "Print it.")


for _view in (
    *(programs.program, programs.program_graph, programs.wgsl, programs.kernel_function, programs.divergence_report),
    *(plans.plan, plans.group, plans.snapshot, recordings.recording),
    *(decisions.pair_decision, decisions.decision, decisions.explanation, decisions.witness, decisions.verification),
    *(runtime.device, runtime.device_array, runtime.profile),
    *(traversal.csr_graph, traversal.bfs_result, traversal.batch_result, traversal.launch_plan, traversal.path),
):
    html.register(_view)  # for the type of its first parameter


def mimebundle(subject: Any) -> dict[str, Any]:
    """What a notebook is given to show."""
    text = str(subject) if isinstance(subject, str) else repr(subject)
    if isinstance(subject, Recording):
        text = recordings.recording_text(subject)
    return {"text/plain": text, "text/html": str(html(subject))}
