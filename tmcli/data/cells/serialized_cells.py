"""This module parses a list or a record that was serialised into one cell.

The cell holds JSON, or Python's notation as pandas writes it.
"""

import ast
import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from tmcli.data.formats.bad_rows import BadRow
from tmcli.errors import listed

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*["]"""
# NumPy writes no commas between strings, and Python's parser would concatenate those strings.
_TEXTS = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})\s*(?:,\s*)?)+[\])}}]")
_NESTED = re.compile(r"""\[\s*(\]|([{'"]|[(\[]\s*[\d'"]).*\])|\{\s*['"].*\}""", re.DOTALL)
_NUMBERS = re.compile(r"\[\s*\d[\d.\s,]*\]")
# These are a bare list, an array of PostgreSQL and the tags of Stack Exchange.
_WORDS = re.compile(r"\[[^\[\]]*,[^\[\]]*\]|\{[^{}:]*,[^{}:]*\}|(<[^<>\s]+>){2,}")


def is_serialized(cell: Any, bare: bool = False) -> bool:
    """Return whether a cell is a string that holds a list or a dict, such as `["a", "b"]`.

    With `bare`, lists of unquoted items such as `[0 1]` and `[a, b]` count too. That is off by
    default, because an ordinary text can look like them.
    """
    if not (isinstance(cell, str) and cell.lstrip()[:1] in ("[", "{", "(", "<")):
        return False
    forms = (_TEXTS, _NESTED, _NUMBERS, _WORDS) if bare else (_TEXTS, _NESTED)
    return any(form.fullmatch(cell.strip()) for form in forms)


def deserialized(cell: Any, place: str, bare: bool = False) -> Any:
    """Parse a string such as `["a", "b"]` or `{"a": 1}`, and return any other cell unchanged.

    With `bare`, lists without quotes are parsed too, such as `[0 1]` and `[a, b]`. `place` is the
    row's location, for error messages.
    """
    if not is_serialized(cell, bare):
        return cell
    with suppress(ValueError):
        return from_json(cell)
    text = cell.strip()
    if not is_serialized(text):
        separator = r"[\s,]+" if _NUMBERS.fullmatch(text) else ",|><"
        return re.split(separator, text[1:-1].strip())
    try:
        if _TEXTS.fullmatch(text):
            return [ast.literal_eval(quoted) for quoted in re.findall(_QUOTED, text)]
        return ast.literal_eval(_WithoutArrays().visit(ast.parse(text, mode="eval")))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise BadRow(
            f"{place}: {listed([cell])} is not a well-formed list. Write it as JSON."
        ) from None


class _WithoutArrays(ast.NodeTransformer):
    """This syntax tree transformer rewrites NumPy's `array(['a'], dtype=object)` as `['a']`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        return node.args[0] if getattr(node.func, "id", None) == "array" and node.args else node
