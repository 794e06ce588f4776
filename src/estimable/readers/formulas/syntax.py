"""The text of an equation as a plain tree. Nothing here knows what a name means, or runs code."""

import math
from dataclasses import dataclass

from estimable.errors import ModelError
from estimable.limits import MAX_DEPTH, MAX_LAG, MAX_NESTING
from estimable.readers.formulas.tokens import Token, tokenize
from estimable.spelling import plain


@dataclass(frozen=True)
class Number:
    value: float
    text: str


@dataclass(frozen=True)
class Name:
    """`name`, or `name[t - lag]` where there is a lag (0 for `name[t]`)."""

    name: str
    lag: int | None = None


@dataclass(frozen=True)
class Negation:
    operand: Node


@dataclass(frozen=True)
class Binary:
    operator: str  # one of + - * / ^
    left: Node
    right: Node


@dataclass(frozen=True)
class Comparison:
    """`a < b`, or a chain such as `a < b <= c`: one more operand than operators."""

    operators: tuple[str, ...]  # each one of < <= > >= == !=
    operands: tuple[Node, ...]


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()


Node = Number | Name | Negation | Binary | Comparison | Call


@dataclass(frozen=True)
class Statement:
    """`name[t] = right`, `name[t] ~ right`, `d(name)/dt = right` or `d(name) = right`."""

    kind: str  # "=", "~", "d/dt" or "d"
    name: str
    right: Node
    lasting: bool = False  # the left side has no index


COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 3}
_FORMS = "Write name[t] = ..., name[t] ~ Distribution(...) or d(name)/dt = ..."


def parse_expression(text: str, logic: bool = False) -> Node:
    """With `logic`, the signs &&, || and ! become calls of `and`, `or` and `not`."""
    return _Parser(text, logic).rest()


def parse_statement(line: str) -> Statement:
    """One line of `equations`. A `#` starts a comment."""
    return _Parser(line).statement()


def is_blank(line: str) -> bool:
    """Whether a line holds nothing but spaces and a comment."""
    return tokenize(line)[0].kind == "end"


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Negation(operand):
            return (operand,)
        case Binary(_, left, right):
            return left, right
        case Comparison(_, operands):
            return operands
        case Call(_, arguments, keywords):
            return (*arguments, *(value for _, value in keywords))
    return ()


def _require_shallow(node: Node) -> None:
    """Whoever reads the tree may then recurse over it."""
    level = [node]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in children(parent)]
    if level:
        raise ModelError(
            f"The formula chains more operations than the limit of {MAX_DEPTH}.",
            "Split it into several equations.",
        )


class _Parser:
    def __init__(self, text: str, logic: bool = False) -> None:
        self._tokens = tokenize(text, logic)
        self._position = 0
        self._nesting = 0

    def statement(self) -> Statement:
        kinds = [token.kind for token in self._tokens]
        split = next((i for i, kind in enumerate(kinds) if kind in ("=", "~")), None)
        if split is None:
            raise ModelError("This line has no '=' or '~'.", f"{_FORMS}, each on one line.")
        left, sign = self._tokens[:split], kinds[split]
        if kinds[:2] == ["name", "["]:
            target = self._reference(self._next().text)
            if target.lag:
                raise ModelError(
                    f"The left side is {target.name} at an earlier step.",
                    f"Define {target.name}[t]; values before t = 1 go in [initial].",
                )
            self._expect(sign)
            return Statement(sign, target.name, self.rest())
        self._position = split + 1
        match [token.text for token in left]:
            case ["d", "(", name, ")", "/", "dt"] if sign == "=" and kinds[2] == "name":
                return Statement("d/dt", name, self.rest())
            case [name, "/", "dt"] if sign == "=" and name[0] == "d" and name[1:].isidentifier():
                return Statement("d/dt", name[1:], self.rest())
            case [name] if kinds[0] == "name":
                return Statement(sign, name, self.rest(), lasting=True)
            case ["d", "(", name, ")"] if sign == "=" and kinds[2] == "name":
                return Statement("d", name, self.rest())
        raise ModelError("The left side must be a single variable.", _FORMS)

    def rest(self) -> Node:
        node = self._formula()
        self._expect("end")
        _require_shallow(node)
        return node

    def _formula(self) -> Node:
        node = self._comparison()
        while self._peek() in ("&&", "||"):
            node = Call("and" if self._next().kind == "&&" else "or", (node, self._comparison()))
        return node

    def _comparison(self) -> Node:
        operators, operands = [], [self._arithmetic()]
        while self._peek() in COMPARISONS:
            operators.append(self._next().kind)
            operands.append(self._arithmetic())
        return Comparison(tuple(operators), tuple(operands)) if operators else operands[0]

    def _arithmetic(self, above: int = 0) -> Node:
        """The longest expression whose operators bind more tightly than `above`."""
        self._nesting += 1
        if self._nesting > 3 * MAX_NESTING:  # a bracket can open a sum, a product and a power
            raise ModelError("Signs and powers are nested beyond the limit.")
        node = self._operand()
        while PRECEDENCE.get(self._peek(), 0) > above:
            operator = self._next().kind
            # Powers group from the right, all else from the left.
            right = self._arithmetic(PRECEDENCE[operator] - (operator == "^"))
            node = Binary(operator, node, right)
        self._nesting -= 1
        return node

    def _operand(self) -> Node:
        token = self._next()
        match token.kind:
            case "number" if math.isinf(float(token.text)):
                raise ModelError(f"The number {token.text} is too large.")
            case "number":
                return Number(float(token.text), token.text)
            case "name" if self._peek() == "(":
                return self._call(token.text)
            case "name":
                return self._reference(token.text)
            case "-" | "+":
                operand = self._arithmetic(PRECEDENCE["*"])
                return Negation(operand) if token.kind == "-" else operand
            case "!":
                return Call("not", (self._arithmetic(PRECEDENCE["*"]),))
            case "(":
                node = self._formula()
                self._expect(")")
                return node
            case "[":
                raise ModelError("'[' must follow a variable.", "Group terms with ( ).")
            case "end":
                raise ModelError(
                    "The formula ends where a number or a name should follow.",
                    "Complete it, on the same line.",
                )
        raise ModelError(f"A number or a name is missing before '{token.text}'.")

    def _call(self, name: str) -> Call:
        self._expect("(")
        arguments: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        while self._peek() != ")":
            if (self._peek(), self._peek(1)) == ("name", "="):
                keyword, _ = self._next().text, self._next()
                keywords.append((keyword, self._formula()))
            elif keywords:
                raise ModelError(f"In {name}(...), named arguments must come last.")
            else:
                arguments.append(self._formula())
            if self._peek() != ")":
                self._expect(",")
        self._next()
        return Call(name, tuple(arguments), tuple(keywords))

    def _reference(self, name: str) -> Name:
        if self._peek() != "[":
            return Name(name)
        self._next()
        index = []
        while (token := self._next()).kind != "]":
            index.append(plain(token.text))
        written = f"{name}[{''.join(index)}]"
        match index:
            case ["t"]:
                return Name(name, 0)
            case ["t", "-" | "+" as sign, steps] if steps.isdecimal():
                if sign == "+" and float(steps):
                    raise ModelError(
                        f"{written} lies in the future.",
                        "Use [t] and earlier steps only: shift the indices of the equation back.",
                    )
                if float(steps) > MAX_LAG:
                    raise ModelError(f"The lag of {written} is above the limit of {MAX_LAG}.")
                return Name(name, int(float(steps)))
        raise ModelError(
            f"The index of {written} is not t, or t minus a whole number.",
            f"Write {name}[t], {name}[t-1], ...; values before t = 1 go in [initial].",
        )

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[min(self._position + ahead, len(self._tokens) - 1)].kind

    def _next(self) -> Token:
        self._position += 1
        return self._tokens[self._position - 1]

    def _expect(self, kind: str) -> None:
        token = self._next()
        if token.kind == kind:
            return
        before = self._tokens[self._position - 2].text
        if kind in ("=", "~"):
            raise ModelError("The left side must be a single variable.", _FORMS)
        if token.kind in ("name", "number", "("):
            raise ModelError(
                f"An operator is missing between '{before}' and '{token.text}'.",
                "Write a product with *, and one equation a line.",
            )
        fixes = {
            ",": "Write decimals with a point: 0.5.",
            "=": "Write one equation a line, and compare with ==.",
        }
        raise ModelError(f"'{token.text}' cannot follow '{before}'.", fixes.get(token.kind))
