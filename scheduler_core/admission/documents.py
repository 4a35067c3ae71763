"""YAML and JSON files as plain JSON values, within limits that keep a hostile file cheap."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import yaml

from scheduler_core.errors import InputError
from scheduler_core.objects.nesting import DEEPEST, is_too_deep

# Within these, reading a file takes under 4 GiB. PyYAML needs some 500 bytes for each value.
LARGEST_FILE = 256 * 2**20
LARGEST_YAML = 64 * 2**20
MOST_JSON_VALUES = 10_000_000
MOST_YAML_VALUES = 5_000_000
_NOT_BLANK = re.compile(r"\S")
_TOO_DEEP = f"values are nested over {DEEPEST} deep; flatten them"


class _Loader(yaml.CSafeLoader):
    """Keeps timestamps as text, as Kubernetes does."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith(":timestamp")]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def parse_documents(data: bytes) -> list[Any]:
    """Every document of a file, the empty ones as None."""
    if len(data) > LARGEST_FILE:
        raise InputError(too_large(LARGEST_FILE))
    # JSON is YAML, but a JSON parser reads a cluster's dump twenty times as fast.
    if (documents := _parse_json(data)) is not None:
        return documents
    if len(data) > LARGEST_YAML:
        raise InputError(f"{too_large(LARGEST_YAML)}, or give it as valid JSON")
    try:
        _check_limits(data)
        return list(yaml.load_all(data, _Loader))
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(
            f"{where}not valid YAML ({error.problem}); "
            "check the indentation (spaces, not tabs), colons, quotes and brackets there"
        ) from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"byte {error.position} is not text; save the file as UTF-8") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"not valid YAML ({str(error)[:80]}); quote that value") from None


def too_large(limit: int) -> str:
    return f"the file is larger than {limit // 2**20} MiB; split it"


def _parse_json(data: bytes) -> list[Any] | None:
    """None if it is not JSON."""
    if sum(map(data.count, (b",", b"[", b"{"))) > MOST_JSON_VALUES:
        raise InputError(f"the file has over {MOST_JSON_VALUES:,} values; split it")
    try:
        documents = list(_json_stream(data.decode("utf-8-sig")))
    except ValueError:
        return None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    if any(map(is_too_deep, documents)):
        raise InputError(_TOO_DEEP)
    return documents


def _json_stream(text: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while found := _NOT_BLANK.search(text, position):
        document, position = decoder.raw_decode(text, found.start())
        yield document


def _check_limits(data: bytes) -> None:
    """Check depth, alias expansion and keys on the parser's events, before anything is built."""
    sizes: dict[str | None, int] = {}
    opened: list[_Collection] = []
    values = 0
    for event in yaml.parse(data, _Loader):
        if opened and isinstance(event, yaml.NodeEvent):
            opened[-1].note(event)
        if isinstance(event, yaml.AliasEvent):
            if any(each.anchor == event.anchor for each in opened):
                raise InputError(f"the alias *{event.anchor} is inside itself; remove it")
            values += sizes.get(event.anchor, 1)
            if values > MOST_YAML_VALUES:
                raise InputError(f"aliases expand to over {MOST_YAML_VALUES:,} values; use fewer")
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append(
                _Collection(event.anchor, values, isinstance(event, yaml.MappingStartEvent))
            )
            values += 1
            if len(opened) > DEEPEST:
                raise InputError(_TOO_DEEP)
        elif isinstance(event, yaml.CollectionEndEvent):
            closed = opened.pop()
            sizes[closed.anchor] = values - closed.start
        else:
            values += 1
        if values > MOST_YAML_VALUES:
            raise InputError(f"the file has over {MOST_YAML_VALUES:,} values; split it")


@dataclass
class _Collection:
    anchor: str | None
    start: int
    is_mapping: bool
    children: int = 0
    keys: set[str] = field(default_factory=set)

    def note(self, child: yaml.NodeEvent) -> None:
        """A repeated key would silently replace the first."""
        is_key, self.children = self.is_mapping and self.children % 2 == 0, self.children + 1
        if is_key and isinstance(child, yaml.ScalarEvent) and child.value != "<<":
            if child.value in self.keys and child.start_mark:
                raise InputError(
                    f"line {child.start_mark.line + 1}: the key {child.value[:60]} is given twice; "
                    "remove one, or put --- between two objects"
                )
            self.keys.add(child.value)
