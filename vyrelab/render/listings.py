"""Highlighted code: WGSL, the text form of programs, and the user's own lines."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from markupsafe import Markup
from pygments.lexer import RegexLexer, words
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String, Text

from vyrelab.ir.syntax import Source
from vyrelab.render.blocks import MONOSPACE, join, more, tag
from vyrelab.render.palette import AMBER, BLUE, GREEN, GREY, PURPLE, tint
from vyrelab.wording import visible

MOST_LINES = 300
_CONTEXT = 2
_COLOURS = {Comment: GREY, Keyword: PURPLE, Name.Builtin: BLUE, Name.Decorator: AMBER, Number: GREEN, String: AMBER}
_KEYWORDS = "program let if else for in pass return block region section barrier trap"
_DECLARATIONS = r"^ *(read|write|read_write|scratch|workgroup|private|constant|invocation|output|retained)(?= [^=])"


class _ProgramLexer(RegexLexer):
    tokens: ClassVar[dict[str, Any]] = {
        "root": [
            (r"""'(\\.|[^'\\])*'|"(\\.|[^"\\])*\"""", String),
            (_DECLARATIONS, Keyword),
            (words(_KEYWORDS.split(), suffix=r"\b"), Keyword),
            (r"([fiu](8|16|32|64)|bool|(invocation|workgroup|local)_id)\b", Name.Builtin),
            (r"\d[\w.]*", Number),
            (r"\w+|.|\n", Text),
        ]
    }


def listing(lines: Sequence[str], language: str, marks: Mapping[int, tuple[str, str]] | None = None) -> Markup:
    """Numbered lines. `marks` gives a word and a colour by position; a long listing keeps the lines around those."""
    marks = marks or {}
    shown: Sequence[int] = range(len(lines))
    if marks and len(lines) > MOST_LINES:
        shown = sorted({k for mark in marks for k in shown[max(0, mark - _CONTEXT) : mark + _CONTEXT + 1]})
    shown = shown[:MOST_LINES]
    digits, margin = len(str(len(lines))), max((len(word) + 1 for word, _ in marks.values()), default=0)
    rows = []
    for k, code in zip(shown, _highlighted((lines[k] for k in shown), language), strict=True):
        word, colour = marks.get(k, ("", ""))
        row = join(tag("b", "", word.ljust(margin)) if marks else None, _gutter(f"{k + 1:{digits}}"), code)
        rows.append(tag("span", f"background-color:{tint(colour, 0.16)}", row) if colour else row)
    return join(_box(rows), more(len(lines) - len(shown), "lines"))


def quoted(*sources: Source | None) -> Markup:
    """The user's lines, each once, behind their places."""
    every = list(dict.fromkeys(filter(None, sources)))
    distinct = every[:MOST_LINES]
    places = [visible(f"{source.file}:{source.line}") for source in distinct]
    width = max(map(len, places), default=0)
    is_model = all(source.file.endswith(".onnx") for source in distinct)
    code = _highlighted((source.text for source in distinct), "text" if is_model else "python")
    rows = [join(_gutter(place.rjust(width)), text) for place, text in zip(places, code, strict=True)]
    return _box(rows) + more(len(every) - len(rows), "lines") if rows else Markup()


def _highlighted(lines: Iterable[str], language: str) -> Iterable[Markup]:
    lexer = _ProgramLexer() if language == "program" else get_lexer_by_name(language)
    for text in lines:
        tokens = lexer.get_tokens_unprocessed(visible(text.expandtabs(4)) + "\n")
        yield join(*(_coloured(kind, part.rstrip("\n")) for _, kind, part in tokens))


def _coloured(kind: Any, text: str) -> object:
    colour = next((colour for parent, colour in _COLOURS.items() if kind in parent), None)
    return tag("span", f"color:{colour}", text) if colour else text


def _gutter(text: str) -> Markup:
    return tag("span", f"color:{GREY};user-select:none", text, " │ ")


def _box(rows: Iterable[Markup]) -> Markup:
    style = f"{MONOSPACE};line-height:1.4;white-space:pre;overflow:auto;max-height:440px;margin:6px 0;padding:6px 8px"
    return tag("pre", f"{style};border-radius:4px;background-color:{tint(GREY, 0.08)}", Markup("\n").join(rows))
