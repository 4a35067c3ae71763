"""Values that nest too deep to be walked, as anyone who may create an object can write."""

import re
from typing import Any

from scheduler_core.errors import InputError

DEEPEST = 100  # far above any real object, and far below where Python's recursion ends
_CUT_BELOW = 2 * DEEPEST  # so that what was cut still fails `check_nesting`
_TOKEN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[\[\]{}]')


def is_too_deep(value: object, levels: int = DEEPEST) -> bool:
    if isinstance(value, dict):
        value = value.values()
    elif not isinstance(value, list | tuple):
        return False
    for each in value:
        if type(each) is not str and (levels <= 1 or is_too_deep(each, levels - 1)):
            return True
    return False


def check_nesting(**fields: object) -> None:
    """For the parts of an object that are kept as JSON. Raises an `InputError` naming the field."""
    for name, value in fields.items():
        if is_too_deep(value):
            raise InputError(f"{name}: values are nested over {DEEPEST} deep; flatten them")


def cut_value(value: Any, levels: int = DEEPEST) -> Any:
    """A copy with None in place of whatever is nested too deep."""
    if isinstance(value, dict):
        return (
            {name: cut_value(each, levels - 1) for name, each in value.items()} if levels else None
        )
    if isinstance(value, list):
        return [cut_value(each, levels - 1) for each in value] if levels else None
    return value


def cut_text(text: bytes) -> bytes:
    """JSON with `null` in place of whatever is nested too deep for a decoder even to skip."""
    kept, start, depth = list[bytes](), 0, 0
    for token in _TOKEN.finditer(text):
        if token[0] in b"[{":
            depth += 1
            if depth == _CUT_BELOW:
                kept += text[start : token.start()], b"null"
        elif token[0] in b"]}":
            if depth == _CUT_BELOW:
                start = token.end()
            depth -= 1
    return b"".join([*kept, text[start:] if depth < _CUT_BELOW else b""])
