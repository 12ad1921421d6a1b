"""A picture that can be pointed at. Python draws it; `canvas.js` pans, zooms, and tells what was picked."""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import anywidget
import traitlets
from markupsafe import Markup

from vyrelab.errors import LimitError, MissingPackageError
from vyrelab.render import blocks
from vyrelab.render.dot import Diagram
from vyrelab.render.svg import Marks, to_svg
from vyrelab.wording import visible

Finder = Callable[[str], Iterable[tuple[str, str]]]
MOST_FOUND = 50


def assets(*names: str) -> str:
    """Some of this folder's scripts or style sheets as one, since a widget's cannot import another."""
    return "\n".join(Path(__file__).with_name(name).read_text("utf-8") for name in names)


class Canvas(anywidget.AnyWidget):
    """A `Diagram` whose boxes, clusters and arrows can be picked, if they have a `key`. A key is any text.

    `pick(key, twice)` is called for a click or Enter, and with `twice` for a double click or Space. The canvas keeps
    no choice of its own: answer with `show`, and mark what is chosen.

    `find(text)` gives the (key, name) pairs for the search box, best first and lazily. Choosing one is a pick, so its
    key need not be drawn yet.

    `label` names the picture for a screen reader, `placeholder` stands in the search box, and `once` and `twice` say
    what clicks do. In a panel, make one with `Panel._canvas`, and put it beside its details with `split`.

    >>> from vyrelab.render.dot import Arrow, Box
    >>> boxes = [Box("n0", "os.system", key="7"), Box("n1", "os.popen", key="9")]
    >>> diagram = Diagram(boxes, [Arrow("n0", "n1", "calls", solid=True)], across=True)
    >>> find = lambda text: ((box.key, box.title) for box in boxes if text in box.title)
    >>> canvas = Canvas(lambda key, twice: canvas.show(diagram, {"chosen": [key]}, reveal=key), find)
    >>> canvas.show(diagram)
    >>> canvas.found("pop")
    [('9', 'os.popen')]
    >>> canvas.pick("9", False)
    >>> canvas.marks
    {'chosen': ['9']}
    """

    _esm, _css = assets("completion.js", "canvas.js"), assets("canvas.css")
    _picture = traitlets.Dict({"svg": "", "note": "", "reveal": None}).tag(sync=True)
    _words = traitlets.Dict().tag(sync=True)

    def __init__(
        self,
        pick: Callable[[str, bool], None],
        find: Finder,
        label: str = "Picture",
        placeholder: str = "Find by name",
        once: str = "choose",
        twice: str = "",
    ) -> None:
        super().__init__(_words={"label": label, "placeholder": placeholder, "once": once, "twice": twice})
        self.pick, self._find = pick, find
        self.diagram = Diagram([], [])
        self.marks: dict[str, list[str]] = {}
        self.add_class("vyrelab-canvas")
        self.on_msg(self._received)

    def show(self, diagram: Diagram, marks: Marks | None = None, reveal: str | None = None) -> None:
        """Draw the diagram, keeping the zoom, and scroll to the key `reveal` if it is out of sight.

        `marks` gives the keys that are "chosen" (purple), "noted" (amber) or "changed" (green).
        Layouts are cached, and marks and colours are no part of one, so changing only those is quick.
        """
        self.diagram, self.marks = diagram, {mark: list(keys) for mark, keys in (marks or {}).items()}
        try:
            svg, note = to_svg(diagram, self.marks) if diagram.every_box else "", "\n".join(diagram.caption)
        except (LimitError, MissingPackageError) as error:  # the search box and the other views still work
            svg, note = "", f"{error.cause} {error.fix}"
        self._picture = {"svg": svg, "note": "" if svg else note, "reveal": reveal}

    def found(self, text: str) -> list[tuple[str, str]]:
        """What the search box offers for this text."""
        return [(key, visible(name, 120)) for key, name in islice(self._find(text), MOST_FOUND)]

    @property
    def value(self) -> Markup:
        """Its still, named as the content of a panel's other views is."""
        if not (svg := self._picture["svg"]):
            return blocks.line(self._picture["note"])
        image = blocks.image(lambda: svg, self._words["label"])
        return blocks.scrolling(image)

    def _received(self, _canvas: Any, message: dict[str, Any], _buffers: Any) -> None:
        if "pick" in message:
            self.pick(message["pick"], message["twice"])
        elif "find" in message:
            self.send({"text": message["find"], "found": self.found(message["find"]), "most": MOST_FOUND})
