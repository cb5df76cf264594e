"""`[models.calculated]`: a small subset of Python's expressions, checked and turned into a tree."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from monitor.config.base import suggestion

LONGEST, DEEPEST = 2000, 100  # characters, and operations within each other

# Operations go by NumPy's names.
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Mod: "mod",
    ast.Pow: "power", ast.USub: "negative", ast.UAdd: "positive",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal",
    ast.And: "logical_and", ast.Or: "logical_or", ast.Not: "logical_not",
}  # fmt: skip
_OF_ONE = ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "radians")
_OF_SEVERAL = {"min": "minimum", "max": "maximum"}
_QUOTING = "put a tag with spaces or signs between backticks, as in `TI-101`"


@dataclass(frozen=True, slots=True)
class Operation:
    name: str
    operands: tuple[Formula, ...]


Formula = Operation | str | float  # a string is a tag


def parse(text: str) -> Formula:
    """Raises ValueError, which points at the place.

    >>> parse("2 * `TI-101`")
    Operation(name='multiply', operands=(2.0, 'TI-101'))
    """
    if len(text) > LONGEST:
        raise ValueError(f"a formula can have at most {LONGEST} characters")
    return _Parser(re.sub(r"\s", " ", text).strip()).parse()


def tags_in(formula: Formula) -> Iterator[str]:
    if isinstance(formula, Operation):
        for operand in formula.operands:
            yield from tags_in(operand)
    elif isinstance(formula, str):
        yield formula


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text

    def parse(self) -> Formula:
        # Names are read from the text by place. Python sees ASCII of that length, without comment or string.
        masked = re.sub(r"`[^`]+`|(?![ -~])\w", lambda match: "_" * len(match[0]), self._text)
        try:
            return self._read(ast.parse(re.sub(r"""[^ -~]|[#"'\\]""", "$", masked), mode="eval").body, 0)
        except SyntaxError as error:
            raise self._error(
                (error.offset or len(masked) + 1) - 1, f"this cannot be read; {_QUOTING}"
            ) from None
        except RecursionError, MemoryError:
            raise self._error(0, "the formula is too deep; split it into several") from None

    def _read(self, node: ast.expr, depth: int) -> Formula:
        def operation(name: str, *operands: ast.expr) -> Formula:
            return Operation(name, tuple(self._read(operand, depth + 1) for operand in operands))

        def chain(name: str, operands: list[Formula]) -> Formula:
            if depth + len(operands) > DEEPEST:
                raise RecursionError
            return reduce(lambda left, right: Operation(name, (left, right)), operands)

        if depth > DEEPEST:
            raise RecursionError
        written = self._text[node.col_offset : node.end_col_offset]
        match node:
            case ast.Name() | ast.Attribute() if re.fullmatch(r"`[^`]+`|[\w.]+", written):
                return written.strip("`")
            case ast.Constant(value=int() | float() as number) if number < 1e300:
                return float(number)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return operation(_OPERATORS[type(op)], left, right)
            case ast.BinOp(left, ast.BitXor()):
                raise self._error(self._text.index("^", left.end_col_offset), "write a power as **")
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return operation(_OPERATORS[type(op)], operand)
            case ast.BoolOp(op, values):
                return chain(_OPERATORS[type(op)], [self._read(value, depth + 1) for value in values])
            case ast.Compare(left, ops, rights) if all(type(op) in _OPERATORS for op in ops):
                sides = [self._read(side, depth + 1) for side in (left, *rights)]
                # A middle term stands in the tree twice, so chains within chains would double it each time.
                if any(isinstance(part, ast.Compare) for term in rights[:-1] for part in ast.walk(term)):
                    raise self._error(node.col_offset, "join these comparisons with 'and'")
                pairs = [Operation(_OPERATORS[type(op)], (*sides[i : i + 2],)) for i, op in enumerate(ops)]
                return chain("logical_and", [*pairs])
            case ast.Call(ast.Name(name), [operand], []) if name in _OF_ONE:
                return operation(name, operand)
            case ast.Call(ast.Name(name), [_, _, *_] as operands, []) if name in _OF_SEVERAL:
                return chain(_OF_SEVERAL[name], [self._read(operand, depth + 1) for operand in operands])
            case ast.Call(ast.Name(name)):
                raise self._error(node.col_offset, _misuse(name))
        raise self._error(
            node.col_offset, "only arithmetic, comparisons, and, or, not and functions are allowed"
        )

    def _error(self, place: int, problem: str) -> ValueError:
        return ValueError(f"{problem}\n    {self._text}\n    {' ' * place}^")


def _misuse(function: str) -> str:
    known = (*_OF_ONE, *_OF_SEVERAL)
    if function in known:
        return f"{function} takes {'one value' if function in _OF_ONE else 'two values or more'}"
    return f"there is no such function{suggestion(function, known) or '; there are ' + ', '.join(known)}"
