"""What the widgets share: controls as attributes, failures that show in the widget, and a still that outlives it."""

import warnings
from collections.abc import Callable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import ipywidgets as w
import traitlets
from IPython.display import display, update_display

from vyrelab.comparison import named_settings
from vyrelab.errors import InputError, InputTypeError, VyrelabError, VyrelabWarning
from vyrelab.frontend.numpy.trace import function_name
from vyrelab.fusion.plan import Plan, plan_fusion
from vyrelab.ir.graph import ProgramGraph
from vyrelab.jit.calls import Jitted, unwrapped
from vyrelab.runtime.devices import DeviceLike
from vyrelab.widgets import views
from vyrelab.widgets.canvas import Canvas, Finder
from vyrelab.widgets.field import Field
from vyrelab.wording import first_few

Handler = Callable[[], None]
RULES = ("extended", "vyre", "none")
_OF_JIT = ["device", "float64", "strict", "pure"]


class Setting:
    """An attribute that stands for the value of the control named as it is, with an underscore in front."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, panel: Any, _owner: type | None = None) -> Any:
        return self if panel is None else getattr(panel, f"_{self._name}").value

    def __set__(self, panel: Any, value: Any) -> None:
        choose(getattr(panel, f"_{self._name}"), value, self._name)


def choose(control: Any, value: Any, name: str) -> None:
    try:
        control.value = value
    except traitlets.TraitError as error:
        if not hasattr(control, "options"):
            raise InputError(f"{name} cannot be {value!r}.", f"Give a {type(control.value).__name__}.") from error
        choices = [repr(each[1] if isinstance(each, tuple) else each) for each in control.options[:13]]
        listed = first_few(choices, 12) or "nothing: there is none"
        raise InputError(f"{name} cannot be {value!r}.", f"Choose from {listed}.") from None


class _Fittings(anywidget.AnyWidget):
    """A panel's unseen part in the browser. It keeps keys from the notebook, fits tables and hides the still."""

    _esm, _css = Path(__file__).with_name("panel.js"), Path(__file__).with_name("panel.css")
    still = traitlets.Unicode().tag(sync=True)  # its class


class Panel(w.VBox):
    """A widget made of controls and views, with a line for its failures and warnings.

    A handler works everything out before it shows anything, so a failure leaves the views as they were. The control
    that caused the failure goes back too, and the controls always describe what is shown. A `Field` keeps the
    text that was refused, marked as such.

    A notebook does not save widgets. So a panel is displayed as two outputs: itself, and a still of its views, which
    every action brings up to date. Each hides the other, the still only once the widget is gone.
    """

    error = traitlets.Instance(BaseException, allow_none=True, read_only=True, help="Why the last action failed.")

    def __init__(self) -> None:
        super().__init__()
        self.add_class("vyrelab-panel")
        self._fittings = _Fittings(still=f"vyrelab-still-{self.model_id}", layout={"height": "0"})
        self._views: list[Any] = []
        self._message = w.HTML().add_class("vyrelab-message")
        self._acting = self._displayed = False

    @traitlets.validate("children")
    def _with_fittings(self, proposal: Any) -> tuple[Any, ...]:
        fittings = getattr(self, "_fittings", None)
        return proposal.value if fittings in (None, *proposal.value) else (*proposal.value, fittings)

    def _view(self, name: str) -> Any:
        self._views.append(w.HTML(layout={"overflow": "auto"}).add_class(f"vyrelab-{name}"))
        return self._views[-1]

    def _status(self, summary: Any) -> Any:
        """A view of one line, with the failures and warnings below it."""
        return w.VBox([summary, self._message]).add_class("vyrelab-status")

    def _canvas(self, name: str, pick: Callable[[str, bool], None], find: Finder, **words: str) -> Canvas:
        """A canvas that is one of the views, and whose picks are actions."""
        canvas = Canvas(lambda key, twice: self._act(lambda: pick(key, twice)), find, **words)
        self._views.append(canvas.add_class(f"vyrelab-{name}"))
        return canvas

    def _on_change(self, handler: Handler, *controls: Any) -> None:
        def changed(change: Any) -> None:
            if not self._acting:  # else a handler is bringing the controls up to date
                self._act(handler, change)

        for control in controls:
            control.observe(changed, "value")

    def _button(self, text: str, action: Handler, **options: Any) -> Any:
        button = w.Button(description=text, layout={"width": "auto"}, **options)
        button.on_click(lambda _: action())
        return button

    def _act(self, handler: Handler, change: Any = None) -> None:
        """Run a handler. If it fails, the `change` of a control that led to it is undone."""
        error: BaseException | None = None
        beside_its_box = False
        self._message.value = views.WORKING
        was_acting, self._acting = self._acting, True
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", VyrelabWarning)
            try:
                handler()
            except (Exception, KeyboardInterrupt) as failure:  # users' own rules and functions run in here
                error = failure
                if change:
                    change.owner.value = change.old
                    in_sight = isinstance(change.owner, Field) and change.owner.layout.display != "none"
                    if beside_its_box := in_sight and isinstance(failure, VyrelabError):
                        change.owner.refuse(change.new, failure)
            finally:
                self._acting = was_acting
        said = dict.fromkeys(str(each.message) for each in caught)
        self._message.value = views.messages(None if beside_its_box else error, said)
        self.set_trait("error", error)
        if self._displayed and not was_acting:
            update_display(self._saved(), raw=True, display_id=self._fittings.still)

    def _still(self) -> str:
        return "".join(str(view.value) for view in (self._message, *self._views))

    def _saved(self) -> dict[str, str]:
        return {"text/html": str(views.saved(self._fittings.still, repr(self), self._still()))}

    def _ipython_display_(self) -> None:
        display({**self._live(), "text/html": ""}, raw=True)  # a viewer with no widgets shows only the still
        display(self._saved(), raw=True, display_id=self._fittings.still)
        self._displayed = True

    def _live(self) -> dict[str, Any]:
        view = {"version_major": 2, "version_minor": 0, "model_id": self._model_id}
        return {"text/plain": repr(self), "application/vnd.jupyter.widget-view+json": view}

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, Any]:
        """The widget and its still as one output, for a front end that is not IPython's."""
        return {**self._live(), "text/html": self._still()}


def control(kind: type, description: str, width: str = "auto", **options: Any) -> Any:
    return kind(description=description, style={"description_width": "initial"}, layout={"width": width}, **options)


def measure_box(tooltip: str) -> Any:
    box = control(w.Checkbox, "Measure", indent=False)
    box.tooltip = tooltip  # ipywidgets 7 ignores it here, but would warn of it as an argument
    return box


def row(*children: Any) -> Any:
    return w.HBox(children, layout={"flex_flow": "row wrap", "align_items": "center", "grid_gap": "0 12px"})


def split(canvas: Canvas, *details: Any) -> Any:
    """A canvas with what it explains, both on one screen: side by side, or one above the other in a narrow panel."""
    return w.Box([canvas, w.Box(details).add_class("vyrelab-details")]).add_class("vyrelab-split")


class Subject(NamedTuple):
    """What a widget was given: a function out of its `jit`, or a graph, and the options for each of their takers."""

    subject: Any
    keywords: dict[str, Any]  # the function's
    running: dict[str, Any]  # those of `jit` itself
    planning: dict[str, Any]


def taken_apart(subject: Any, device: DeviceLike, options: Mapping[str, Any]) -> Subject:
    """The widget's options win over those of a function's own `jit`."""
    if not callable(subject) and not isinstance(subject, ProgramGraph):
        fix = "Pass plan.graph." if isinstance(subject, Plan) else "Pass the function itself, and not its result."
        raise InputTypeError(f"Expected a function or a ProgramGraph, got {type(subject).__name__}.", fix)
    keywords = _keywords_of(subject, options)
    subject, own = unwrapped(subject) if isinstance(subject, Jitted) else (subject, {})
    given = {"limits": None, **own, **options, "device": own.get("device") if device is None else device}
    running = {name: given.pop(name) for name in _OF_JIT if name in given}
    return Subject(subject, keywords, running, {name: given[name] for name in given if name not in keywords})


def _keywords_of(subject: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that are not `jit`'s, and so are arguments of the function."""
    known = [*_OF_JIT, *list(signature(plan_fusion).parameters)[1:]]
    others = {name: value for name, value in options.items() if name not in known}
    for name in others:
        try:
            signature(subject, follow_wrapped=isinstance(subject, Jitted)).bind_partial(**{name: None})
        except ValueError:  # it has no signature, so only the call can tell
            break
        except TypeError:
            cause = f"{name}= is neither an argument of {function_name(subject)} nor an option of jit."
            raise InputTypeError(cause, f"The options are {', '.join(known)}.") from None
    return others


def rule_sets(rules: Any, own: Any = None) -> dict[str, Mapping[str, Any]]:
    """The rule sets on offer, by name, each as arguments of `plan_fusion`. A function's `own` come first."""
    if rules is RULES and own is not None:
        rules = [own, *(each for each in RULES if each != own)]
    if not (found := named_settings(rules)):
        raise InputError("There are no rules to choose from.", 'Pass rules=["extended", "vyre"], or leave it out.')
    return found
