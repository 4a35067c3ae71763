"""YAML and JSON files as plain JSON values, within limits that keep a hostile file cheap."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import yaml

from scheduler_core.errors import InputError

LARGEST_FILE = 512 * 2**20
DEEPEST_NESTING = 100
MOST_ALIASED_VALUES = 5_000_000


class _Loader(yaml.CSafeLoader):
    """Keeps timestamps as text, as Kubernetes does."""

    yaml_implicit_resolvers: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith(":timestamp")]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def parse_documents(data: bytes) -> list[Any]:
    """Every document of a file, the empty ones as None."""
    if len(data) > LARGEST_FILE:
        raise InputError(f"the file is larger than {LARGEST_FILE // 2**20} MiB; split it")
    # JSON is YAML, but a JSON parser reads a cluster's dump twenty times as fast.
    with suppress(ValueError, RecursionError):
        return list(_json_stream(data.decode("utf-8-sig")))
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
    except ValueError as error:
        raise InputError(f"not valid YAML ({str(error)[:80]}); quote that value") from None


def _json_stream(text: str) -> Iterator[Any]:
    decoder, text = json.JSONDecoder(), text.strip()
    position = 0
    while position < len(text):
        document, position = decoder.raw_decode(text, position)
        yield document
        while text[position : position + 1].isspace():
            position += 1


def _check_limits(data: bytes) -> None:
    """Measure depth and alias expansion from the parser's events, before anything is built."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    values = aliased = 0
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise InputError(f"the alias *{event.anchor} is inside itself; remove it")
            values += sizes.get(event.anchor, 1)
            aliased += sizes.get(event.anchor, 1)
            if aliased > MOST_ALIASED_VALUES:
                raise InputError(
                    f"aliases expand to over {MOST_ALIASED_VALUES:,} values; use fewer"
                )
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            values += 1
            if len(opened) > DEEPEST_NESTING:
                raise InputError(f"values are nested over {DEEPEST_NESTING} deep; flatten them")
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = values - start
        else:
            values += 1
