"""A box that completes what is typed, and keeps a refused entry with the reason below it."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import anywidget
import traitlets

from vyrelab.errors import VyrelabError
from vyrelab.widgets.canvas import MOST_FOUND, assets
from vyrelab.wording import visible

Option = tuple[Any, str]  # a value, and its name in the list


class Chip(NamedTuple):
    """A button beside the box, which sets the field's value. One with a colour stands for something on or off."""

    text: str
    value: Any
    colour: str = ""
    on: bool = False


class Field(anywidget.AnyWidget):
    """A control whose `value` is the text entered. Subclasses read it as something else, and offer completions.

    With `guesses`, Enter takes the first completion. Without, a completion is only more text, to be typed on from.
    """

    _esm, _css = assets("completion.js", "field.js"), assets("canvas.css", "field.css")
    _words, _shown = traitlets.Dict().tag(sync=True), traitlets.Dict().tag(sync=True)
    value = traitlets.Any(None, allow_none=True)
    guesses = False

    def __init__(self, label: str, placeholder: str, flex: str, value: Any = None) -> None:
        super().__init__(_words={"label": label, "guesses": self.guesses}, layout={"flex": flex})
        self._placeholder, self._offered, self._typed, self._turn = placeholder, list[Option](), "", 0
        self.value = value
        self._show()
        self.observe(lambda _: self._show(), "value")
        self.add_class("vyrelab-field")
        self.on_msg(self._received)

    def read(self, text: str) -> Any:
        return text if text.strip() else None

    def write(self, value: Any) -> str:
        return "" if value is None else str(value)

    def prompt(self) -> str:
        return self._placeholder

    def options(self, text: str) -> Iterable[Option]:
        return ()

    def chips(self) -> Sequence[Chip]:
        return ()

    def refuse(self, value: Any, error: VyrelabError) -> None:
        """Show the entry that failed, though `value` has gone back, until another is made or Escape is pressed."""
        self._show(self._typed or self.write(value), error)

    def _show(self, text: str | None = None, error: VyrelabError | None = None) -> None:
        chips, self._turn = self.chips(), self._turn + 1  # the turn makes it a change, whatever was shown before
        self._shown = {
            "text": _sendable(self.write(self.value) if text is None else text),
            "placeholder": self.prompt(),
            "chips": [(visible(chip.text, 24), chip.colour, chip.on) for chip in chips],
            "reason": [visible(line) for line in (*error.cause.splitlines(), error.fix)] if error else [],
            "turn": self._turn,
        }

    def _enter(self, value: Any, typed: str = "") -> None:
        self._show(self.write(value))
        self._typed = typed
        try:
            self.value = value
        finally:
            self._typed = ""

    def _received(self, _field: Any, message: dict[str, Any], _buffers: Any) -> None:
        match message:
            case {"find": text}:
                self._offered = list(islice(self.options(text), MOST_FOUND))
                keys = range(MOST_FOUND) if self.guesses else (_sendable(value) for value, _ in self._offered)
                found = [(key, visible(name, 120)) for key, (_, name) in zip(keys, self._offered, strict=False)]
                self.send({"text": text, "found": found, "most": MOST_FOUND})
            case {"pick": position} if position < len(self._offered):
                self._enter(self._offered[position][0])
            case {"chip": position} if position < len(chips := self.chips()):
                self._enter(chips[position].value)
            case {"enter": text}:
                self._enter(self.read(text), text)
            case {"cancel": _}:
                self._show()


def _sendable(text: str) -> str:
    """Without the lone surrogates of an undecodable file name, which no message can carry."""
    return text.encode(errors="backslashreplace").decode()
