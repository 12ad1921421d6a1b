"""Patterns: regular expressions over the kinds of edge, after SPARQL's property paths.

The parser builds Glushkov's automaton as it goes: a state for each step written, entered only by taking that step.
"""

import re
import unicodedata
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from vyrelab.errors import InputError, LimitError, UnknownNameError, VyrelabError
from vyrelab.traversal.automata import EVERY_KIND, Automaton, Hop, reduced
from vyrelab.traversal.labels import as_index, hint, shown

MOST_STEPS = 100
MOST_BRACKETS = 50  # open at once
_NAME = r"""[^\s|*+?()^"']+"""
_TOKEN = re.compile(rf"""{_NAME}|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\S|\Z""", re.DOTALL)
_REPEATS = "*", "+", "?"
_SYNTAX = 'Join kinds with a blank for "then" or | for "or". Put *, + or ? after one, and ^ before one.'
_CONTEXT = 40  # characters shown on each side of a mistake


class _Part(NamedTuple):
    """A piece of a pattern: whether the empty walk matches, and the states where a walk can enter and leave it."""

    optional: bool
    first: frozenset[int]
    last: frozenset[int]


def compiled(pattern: str, kinds: tuple[str, ...], backwards: bool) -> Automaton:
    """The automaton of a pattern or, with `backwards`, of the same walks taken from their far end.

    >>> compiled("calls* imports", ("calls", "imports"), False).moves
    {(1, 1): Hop(forward=1, backward=0), (1, 0): Hop(forward=2, backward=0)}
    """
    return _Parser(pattern, kinds).automaton(backwards)


def quoted(kind: Hashable) -> str:
    """A kind as a pattern must write it."""
    name = str(kind)
    return name if re.fullmatch(_NAME, name) and name != "." else '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", name))


class _Parser:
    def __init__(self, pattern: str, kinds: tuple[str, ...]) -> None:
        self._pattern, self._depth = pattern, 0
        self._kinds: dict[str, int] = {}
        for number, kind in enumerate(kinds):  # 1 and "1" are written alike
            self._kinds[kind] = self._kinds.get(kind, 0) | 1 << number
        self._tokens: Iterator[re.Match[str]] = _TOKEN.finditer(pattern)
        self._token = next(self._tokens)
        self._steps, self._follows = [Hop()], [set[int]()]  # by state; state 0 is the start

    def automaton(self, backwards: bool) -> Automaton:
        whole = self._choice(backwards)
        if self._token[0]:
            raise self._mistake("this bracket closes nothing", "Remove it, or open one before it.")
        self._check_size()
        self._follows[0] |= whole.first
        moves = [{state: self._steps[state] for state in sorted(states)} for states in self._follows]
        return reduced(moves, [whole.optional, *(state in whole.last for state in range(1, len(moves)))])

    def _choice(self, backwards: bool) -> _Part:
        parts, single = [], None
        while True:
            part, state = self._sequence(backwards), len(self._steps) - 1
            is_single = part == _one_state(state) and not self._follows[state]
            if is_single and single is not None:  # so that a choice among many kinds is one step
                self._steps[single] = self._steps[single].joined(self._steps.pop())
                self._follows.pop()
            else:
                parts.append(part)
                single = state if is_single else single
            if not self._takes("|"):
                optional, firsts, lasts = zip(*parts, strict=True)
                return _Part(any(optional), frozenset().union(*firsts), frozenset().union(*lasts))

    def _sequence(self, backwards: bool) -> _Part:
        whole = self._repeat(backwards)
        while self._token[0] not in ("", "|", ")"):
            part = self._repeat(backwards)
            a, b = (part, whole) if backwards else (whole, part)
            self._link(a.last, b.first)
            first, last = a.first | b.first if a.optional else a.first, a.last | b.last if b.optional else b.last
            whole = _Part(a.optional and b.optional, first, last)
        return whole

    def _repeat(self, backwards: bool) -> _Part:
        part = self._atom(backwards != self._takes("^"))
        if (sign := self._token[0]) not in _REPEATS:
            return part
        self._takes(sign)
        if self._token[0] in _REPEATS:
            raise self._mistake("this repeats a repeat", "Keep one of the two signs, or put brackets between them.")
        if sign != "?":
            self._link(part.last, part.first)
        return part._replace(optional=part.optional or sign != "+")

    def _atom(self, backwards: bool) -> _Part:
        token = self._token
        if token[0] == "(":
            if (depth := self._depth) == MOST_BRACKETS:
                raise self._mistake(f"over {MOST_BRACKETS} brackets are open here", "Nest fewer.", LimitError)
            self._takes("(")
            self._depth = depth + 1
            part, self._depth = self._choice(backwards), depth
            if not self._takes(")"):
                self._token = token
                raise self._mistake("this bracket is never closed", "Add a ) where it ends.")
            return part
        self._check_size()
        step = Hop(self._kinds_named(token[0]))
        self._steps.append(step.flipped() if backwards else step)
        self._follows.append(set())
        self._takes(token[0])
        return _one_state(len(self._steps) - 1)

    def _check_size(self) -> None:
        if len(self._steps) - 1 > MOST_STEPS:
            fix = "Use * or + with max_iters for a long walk. A choice among kinds, as in (a|b|c), is one step."
            raise self._mistake(f"there are over {MOST_STEPS} steps before this, which is the limit", fix, LimitError)

    def _kinds_named(self, text: str) -> int:
        if text == ".":
            return EVERY_KIND
        if text in ("'", '"'):
            raise self._mistake("this quote is never closed", 'Put a name that holds one in the other kind: "it\'s".')
        if text in ("", "|", ")", "^", *_REPEATS):
            raise self._mistake("a kind is missing here", _SYNTAX)
        name = re.sub(r"\\([\\\"'])", r"\1", text[1:-1]) if text[0] in "'\"" else text
        if name in self._kinds:
            return self._kinds[name]
        raise self._mistake(f"the graph has no kind {shown(name)}", self._fix_for(name), UnknownNameError)

    def _fix_for(self, name: str) -> str:
        rest = self._pattern[self._token.start() :]
        if not self._kinds:
            return "It has no named kinds. Give it some (kind= in read_graph), or write . for any edge."
        if awkward := [kind for kind in self._kinds if quoted(kind) != kind and kind and rest.startswith(kind)]:
            return f"Put the name in quotes: {quoted(max(awkward, key=len))}."
        if re.split(r"[/,;.{\[!&]", name)[0] in self._kinds or name[:1] in "/,;.{[!&":
            return _SYNTAX
        return hint(as_index(list(self._kinds), "kinds"), name)

    def _link(self, states: frozenset[int], successors: frozenset[int]) -> None:
        for state in states:
            self._follows[state] |= successors

    def _takes(self, text: str) -> bool:
        """Whether the next token is `text`, which is then passed."""
        if found := self._token[0] == text:
            self._token = next(self._tokens)
        return found

    def _mistake(self, cause: str, fix: str, error: type[VyrelabError] = InputError) -> VyrelabError:
        """An error that points at the next token."""
        start, end = self._token.span()
        first, end = max(0, start - _CONTEXT), min(end, start + _CONTEXT)
        line = re.sub(r"\s", " ", self._pattern[first : end + _CONTEXT])
        pointer = " " * _width(line[: start - first]) + "^" * max(1, _width(line[start - first : end - first]))
        return error(f"pattern, at character {start + 1}: {cause}.\n    {line}\n    {pointer}", fix)


def _one_state(state: int) -> _Part:
    return _Part(False, frozenset([state]), frozenset([state]))


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in ("W", "F") else 1 for character in text)
