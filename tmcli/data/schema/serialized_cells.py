"""A list or a record that was written into one cell: as JSON, or as pandas writes Python's."""

import ast
import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from tmcli.errors import InputError, listed

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*["]"""
# NumPy writes no commas, and Python would read its neighbouring texts as one.
_TEXTS = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})\s*(?:,\s*)?)+[\])}}]")
_NESTED = re.compile(r"""\[\s*(\]|[{'"].*\])|\{\s*['"].*\}""", re.DOTALL)
_NUMBERS = re.compile(r"\[\s*\d[\d.\s,]*\]")
_WORDS = re.compile(r"\[[^\[\]]*,[^\[\]]*\]")


def is_packed(cell: Any, bare: bool = False) -> bool:
    """`bare` also counts `[0 1]` and `[a, b]`, which as a text could be meant as they stand."""
    forms = (_TEXTS, _NESTED, *(_NUMBERS, _WORDS) * bare)
    return isinstance(cell, str) and any(form.fullmatch(cell.strip()) for form in forms)


def unpacked(cell: Any, place: str, bare: bool = False) -> Any:
    """Any other cell stays as it is."""
    if not is_packed(cell, bare):
        return cell
    with suppress(ValueError):
        return from_json(cell)
    text = cell.strip()
    if not is_packed(text):
        return re.split(r"[\s,]+" if _NUMBERS.fullmatch(text) else ",", text[1:-1].strip())
    try:
        if _TEXTS.fullmatch(text):
            return [*map(ast.literal_eval, re.findall(_QUOTED, text))]
        return ast.literal_eval(_WithoutArrays().visit(ast.parse(text, mode="eval")))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise InputError(
            f"{place}: {listed([cell])} is no well-formed list. Write it as JSON."
        ) from None


class _WithoutArrays(ast.NodeTransformer):
    """From `array(['a'], dtype=object)` to `['a']`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node.args[0] if getattr(node.func, "id", None) == "array" and node.args else node
