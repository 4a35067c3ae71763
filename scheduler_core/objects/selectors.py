"""Device selectors: CEL expressions over a device, as Dynamic Resource Allocation has them.

The CEL library takes only plain values. So quantities and versions are tagged bytes, which sort as
the values do.
"""

import math
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.quantity import parse_exact

Value = int | bool | str | bytes
Entries = tuple[tuple[str, str, Value], ...]  # each a domain, a name and a value

LONGEST_SELECTOR = 10 * 1024  # as in Kubernetes
MOST_STEPS = 10_000
_NANO = 10**9
_MOST_ENTRIES = 32  # that Kubernetes lets a device have
_QUOTED = 120
_VERSION = re.compile(
    r"([0-9]{1,19})\.([0-9]{1,19})\.([0-9]{1,19})(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?"
)
_INDEXED = re.compile(r"""\[\??\s*["']([^"']*)["']\s*\]|(?:attributes|capacity)\.\??(\w+)""")
_LOOKED_FOR = re.compile(r"""["']([^"']*)["']\s+in\s+device\.(?:attributes|capacity)(?![.\[])""")
_TEXT = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_TOKEN = re.compile(r"\.\s*(all|exists|exists_one|map|filter|bind|replace)\s*\(|[()]")
_LIST = re.compile(r"\[[^\[\]]*\]")


class Properties(msgspec.Struct, frozen=True, cache_hash=True):
    """All that a selector can see of a device."""

    driver: str
    attributes: Entries = ()
    capacity: Entries = ()

    def attribute(self, name: str) -> Value | None:
        """The value of `DOMAIN/NAME`. A name without a domain has the driver's."""
        domain, _, name = name.rpartition("/")
        wanted = domain or self.driver, name
        return next((value for *key, value in self.attributes if tuple(key) == wanted), None)


def quantity(text: str) -> bytes:
    """A quantity, as selectors see it."""
    return b"q%030d" % math.ceil(parse_exact(text) * _NANO)


def semver(text: str) -> bytes:
    """A semantic version, as selectors see it."""
    if not (match := _VERSION.fullmatch(text)):
        raise InputError(f"{text[:_QUOTED]!r} is not a semantic version such as 1.2.3")
    *numbers, pre_release = match.groups()
    words = (pre_release or "").split(".")
    ending = " ".join(f"0{word:0>20}" if word.isdecimal() else f"1{word}" for word in words)
    # A release comes after all of its pre-releases.
    return (
        b"v%020d%020d%020d" % tuple(map(int, numbers)) + (ending if pre_release else "2").encode()
    )


@lru_cache(maxsize=2**18)
def evaluate(expression: str, device: Properties) -> bool | str:
    """Whether the selector matches the device, or else the error that it ends in."""
    program = _compiled(expression)
    if isinstance(program, str):
        return program
    # An unknown domain must be an empty map.
    domains = [name for found in _INDEXED.findall(expression) for name in found if name]
    # But one that the expression looks for first must be missing.
    domains = [name for name in domains if name not in _LOOKED_FOR.findall(expression)]
    fields: dict[str, Any] = {"driver": device.driver, "allowMultipleAllocations": False}
    for field, entries in (("attributes", device.attributes), ("capacity", device.capacity)):
        by_domain = fields[field] = {domain: {} for domain in domains}
        for domain, name, value in entries:
            by_domain.setdefault(domain, {})[name] = value
    result = program.eval(data={"device": fields})
    if result.type().name() == "ERROR":
        return _failure(expression, str(result.plain_value()))
    value = result.plain_value()
    return value if isinstance(value, bool) else _failure(expression, "it gives no true or false")


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    """The program, or why there is none."""
    if len(expression) > LONGEST_SELECTOR:
        return _failure(expression, f"it is longer than {LONGEST_SELECTOR:,} characters")
    if _steps(expression) > MOST_STEPS:
        return _failure(expression, f"its loops could take over {MOST_STEPS:,} steps")
    try:
        return _environment().compile(expression)
    except RuntimeError as error:
        return _failure(expression, str(error))


def _steps(expression: str) -> int:
    """About the most steps that its loops could take. The library cannot stop one that runs."""
    bare = _TEXT.sub("''", expression)
    longest = max([_MOST_ENTRIES, *(each.count(",") + 1 for each in _LIST.findall(bare))])
    growth = {"": 1, "bind": 2, "replace": 4}  # these can multiply the size of a value
    open_calls, steps = [1], 0
    for token in _TOKEN.finditer(bare):
        if token[0] != ")":
            open_calls.append(open_calls[-1] * growth.get(token[1] or "", longest))
            steps += open_calls[-1] if token[1] else 0
        elif len(open_calls) > 1:
            open_calls.pop()
    return steps << 2 * max(bare.count(".replace") - 1, 0)


def _failure(expression: str, error: str) -> str:
    why = re.sub(r"^(?:[A-Z_]+: )+(?:<input>:)?", "", error.partition("\n")[0])
    shown = " ".join(expression.split())
    return f"`{shown[:_QUOTED]}{'…' * (len(shown) > _QUOTED)}` fails: {why[:_QUOTED]}"


@cache
def _environment() -> Any:
    # Imported only here, since most clusters have no claims and the library is large.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    types, value = cel.Type, cel.Type.BYTES

    def function(name: str, gives: Any, takes: list[Any], body: Callable[..., Any]) -> Any:
        is_method = takes[0] is value
        return cel.FunctionDecl(name, [cel.Overload(f"k8s_{name}", gives, takes, is_method, body)])

    functions = [
        function("quantity", value, [types.STRING], quantity),
        function("semver", value, [types.STRING], semver),
        function("isSemver", types.BOOL, [types.STRING], lambda t: bool(_VERSION.fullmatch(t))),
        function("compareTo", types.INT, [value, value], _compare),
        function("isGreaterThan", types.BOOL, [value, value], lambda a, b: _compare(a, b) > 0),
        function("isLessThan", types.BOOL, [value, value], lambda a, b: _compare(a, b) < 0),
        function("major", types.INT, [value], lambda v: int(_body(v, b"v")[:20])),
        function("minor", types.INT, [value], lambda v: int(_body(v, b"v")[20:40])),
        function("patch", types.INT, [value], lambda v: int(_body(v, b"v")[40:60])),
        function("isInteger", types.BOOL, [value], lambda q: not int(_body(q, b"q")) % _NANO),
        function("sign", types.INT, [value], lambda q: min(int(_body(q, b"q")), 1)),
        function(
            "asApproximateFloat", types.DOUBLE, [value], lambda q: int(_body(q, b"q")) / _NANO
        ),
        function("asInteger", types.INT, [value], lambda q: int(_body(q, b"q")) // _NANO),
    ]
    extensions = ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()
    return cel.NewEnv(
        variables={"device": types.Map(types.STRING, types.DYN)},
        extensions=[*extensions, cel.CelExtension("kubernetes", functions)],
    )


def _compare(first: bytes, second: bytes) -> int:
    ours, theirs = first[1:], _body(second, first[:1])
    return (ours > theirs) - (ours < theirs)


def _body(value: bytes, tag: bytes) -> bytes:
    if value[:1] != tag:
        raise InputError("a quantity and a version cannot stand for each other")
    return value[1:]
