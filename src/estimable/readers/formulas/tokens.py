"""A formula cut into names, numbers and signs, whether typed or pasted from a paper."""

import re
from dataclasses import dataclass

from estimable.errors import ModelError
from estimable.limits import MAX_FORMULA_CHARACTERS, MAX_NESTING

MINUS_SIGNS = "−–—‐‑‒﹣－"
INVISIBLE = "\u200b\u200c\u200d\u2060\ufeff"

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_SIGNS = str.maketrans(
    dict.fromkeys(MINUS_SIGNS, "-")
    | dict.fromkeys("×·⋅∗∙", "*")
    | dict.fromkeys("÷∕⁄", "/")
    | dict.fromkeys(INVISIBLE, "")
    | {"≤": "<=", "≥": ">=", "≠": "!=", "∼": "~", "ˆ": "^"}
)
_LOWERED = str.maketrans(f"⁻{_RAISED}", "-0123456789")

NAME = re.compile(rf"[^\W\d{_RAISED}](?:[^\W{_RAISED}]|[\u0300-\u036f])*")
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>{NAME.pattern})
    | (?P<raised>⁻?[{_RAISED}]+)
    | (?P<sign>\*\*|[<>=!]=|[-+*/^<>=~,()\[\]])
    | (?P<logic>&&|\|\||!)
    | (?P<other>\S)""",
    re.VERBOSE,
)
_CLOSERS = {"(": ")", "[": "]"}
_FIXES = {
    "√": "Write sqrt(...).",
    "|": "Write abs(...).",
    ";": "Write one equation a line.",
    "{": "Group terms with ( ), and write a lag as x[t-1].",
    ".": "Names hold letters, digits and _ only.",
}


@dataclass(frozen=True)
class Token:
    kind: str  # "name", "number", "end" or the sign itself
    text: str


def tokenize(text: str, logic: bool = False) -> list[Token]:
    """The tokens before any comment, with brackets that balance, then one of kind "end".

    `logic` allows the signs &&, || and !, which PEtab's formulas have.
    """
    text = text.partition("#")[0]
    if len(text) > MAX_FORMULA_CHARACTERS:
        raise ModelError(
            f"The formula is longer than the limit of {MAX_FORMULA_CHARACTERS:,} characters.",
            "Split it into several equations.",
        )
    tokens = []
    for match in _TOKEN.finditer(text.translate(_SIGNS)):
        found = match.group()
        match match.lastgroup:
            case "name" | "number" as kind:
                tokens.append(Token(kind, found))
            case "raised":
                tokens += [Token("^", "^"), Token("number", found.translate(_LOWERED))]
            case "sign":
                tokens.append(Token("^" if found == "**" else found, found))
            case "logic" if logic:
                tokens.append(Token(found, found))
            case _:
                sign = found[0]
                raise ModelError(f"{sign!r} has no meaning in a formula.", _FIXES.get(sign))
    _require_balanced(tokens)
    return [*tokens, Token("end", "")]


def _require_balanced(tokens: list[Token]) -> None:
    opened: list[str] = []
    for token in tokens:
        if token.kind in _CLOSERS:
            opened.append(token.kind)
            if len(opened) > MAX_NESTING:
                raise ModelError(
                    f"Brackets are nested deeper than the limit of {MAX_NESTING}.",
                    "Split the formula into several equations.",
                )
        elif token.kind in _CLOSERS.values():
            if not opened:
                raise ModelError(
                    f"Unbalanced brackets: a '{token.kind}' closes nothing.",
                    "Remove it, or add the opening bracket.",
                )
            if _CLOSERS[opened[-1]] != token.kind:
                break
            opened.pop()
    if opened:
        raise ModelError(
            f"Unbalanced brackets: a '{opened[-1]}' is not closed.",
            f"Add the missing '{_CLOSERS[opened[-1]]}', on the same line.",
        )
