"""TOML as people type it, with the line of every key, which `tomllib` does not keep."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from estimable.errors import ModelError
from estimable.limits import MAX_NESTING
from estimable.model.source import KeyPath, Source
from estimable.readers.formulas.tokens import INVISIBLE, MINUS_SIGNS

_TOKEN = re.compile(
    r"""(?P<string>"{3}(?:[^"\\]|\\[\s\S]|"(?!""))*+(?:"{3,5})?
        | '{3}(?:[^']|'(?!''))*+(?:'{3,5})?
        | "(?:[^"\\\n]|\\.)*+"? | '[^'\n]*+'?)
    | (?P<comment>\#.*)
    | (?P<space>[^\S\n]+)
    | (?P<word>[^\s"'\#=,.\[\]{}]+)
    | (?P<sign>[\s\S])""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\[ \t]*\n\s*|\\.|\n")
_PASTED = str.maketrans(dict.fromkeys(MINUS_SIGNS, "-") | dict.fromkeys(INVISIBLE, ""))
_POSITION = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")


def read_toml(text: str, file: str) -> tuple[dict[str, Any], Source]:
    """Beyond TOML, keys may hold any letter unquoted, and numbers a typographic minus."""
    scanner = _Scanner(Source(file, tuple(text.split("\n"))))
    mended = "".join(scanner.mend(text))
    source = replace(
        scanner.source, key_lines=scanner.key_lines, equation_lines=tuple(scanner.equation_lines)
    )
    try:
        return tomllib.loads(mended), source
    except ValueError as error:
        position = _POSITION.search(str(error))
        line = int(position[1]) if position and position[1] else scanner.entry_line
        place = source.line(line)
        cause = _POSITION.sub("", str(error))
        raise ModelError(
            f"This is not valid TOML: {cause}.", _fix(cause, place.text or ""), place
        ) from None


def _fix(cause: str, line: str) -> str:
    if set(line) & set("“”‘’„"):
        return 'Use straight quotes: ".'
    if "overwrite" in cause or "twice" in cause:
        return "Give each key and each [table] once."
    if "Unterminated" in cause or "Illegal character" in cause or "Unclosed" in cause:
        return "Close every quote and bracket that is opened here or just above."
    return (
        'Write key = value. Numbers look like 0.5 or 1e-3; text and formulas go in "quotes", and '
        'the equations between two lines of """.'
    )


@dataclass
class _Bracket:
    """An array or an inline table that is still open."""

    path: KeyPath
    index: int | None  # of the array's current item; None in a table


class _Scanner:
    """Follows which key each token belongs to, and leaves it to `tomllib` to find mistakes."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.key_lines: dict[KeyPath, int] = {}
        self.equation_lines: list[int] = []
        self.entry_line = 1  # where the latest `key = value` outside all brackets began
        self._line = 1
        self._table: KeyPath = ()
        self._key: KeyPath = ()
        self._value: KeyPath | None = None  # the path of the value being read; None in a key
        self._open: list[_Bracket] = []
        self._depth = 0  # of the brackets of a header: 2 for an array of tables
        self._items: dict[KeyPath, int] = {}  # the latest item of each such array

    def mend(self, text: str) -> Iterator[str]:
        for match in _TOKEN.finditer(text):
            kind, token = match.lastgroup, match.group()
            if kind == "space":
                token = " "
            elif kind == "word":
                token = token.translate(_PASTED)
            if kind == "sign":
                self._sign(token)
            elif kind in ("word", "string") and token and self._value is None:
                self._key += (token.strip("\"'"),)
                token = f"'{token}'" if kind == "word" and not token.isascii() else token
            elif kind == "string" and self._value is not None:
                self.key_lines.setdefault(self._value, self._line)
                if self._value[:1] == ("equations",):
                    self.equation_lines += _string_lines(token, self._line)
            if len(self._open) + len(self._key) > MAX_NESTING:
                cause = f"Lists or tables are nested deeper than the limit of {MAX_NESTING}."
                raise ModelError(cause, place=self.source.line(self._line))
            self._line += token.count("\n")
            yield token

    def _sign(self, sign: str) -> None:
        inner = self._open[-1] if self._open else None
        if sign == "\n" and not inner:
            self._key, self._value, self._depth = (), None, 0
        elif sign == "=" and self._value is None:
            self._value = self._record(inner.path if inner else self._table)
            self.entry_line = self.entry_line if inner else self._line
        elif sign == "[" and self._value is None:
            self._depth += 1
        elif sign == "]" and self._key and not inner:
            self._key = self._header()
            self._table = self._record(())
        elif sign in "[{" and self._value is not None:
            self._open.append(_Bracket(self._value, 0 if sign == "[" else None))
            self._value = (*self._value, 0) if sign == "[" else None
        elif sign in "]}" and inner:
            self._value = self._open.pop().path
        elif sign == "," and inner and inner.index is not None:
            inner.index += 1
            self._value = (*inner.path, inner.index)
        elif sign == "," and inner:
            self._value = None

    def _header(self) -> KeyPath:
        """Its path, with the number of the item in each array of tables."""
        path: KeyPath = ()
        for left, part in zip(reversed(range(len(self._key))), self._key, strict=True):
            path += (part,)
            if self._depth == 2 and not left:
                self._items[path] = self._items.get(path, -1) + 1
            path += (self._items[path],) if path in self._items else ()
        return path

    def _record(self, parent: KeyPath) -> KeyPath:
        path, self._key = parent + self._key, ()
        for length in range(len(parent) + 1, len(path) + 1):
            self.key_lines.setdefault(path[:length], self._line)
        return path


def _string_lines(token: str, line: int) -> list[int]:
    """The line of the file on which each line of a string's value begins."""
    if token[:4] in ('"""\n', "'''\n"):
        token, line = token[0] + token[4:], line + 1
    if token[0] == "'":
        return list(range(line, line + token.count("\n") + 1))
    lines, start = [line], 3 if token.startswith('"""') else 1
    for match in _ESCAPE.finditer(token):
        line += match.group().count("\n")
        if match.group() in ("\n", "\\n"):
            lines.append(line)
            start = match.end()
        elif match.start() == start:  # a backslash skips to where the line really begins
            lines[-1] = line
    return lines
