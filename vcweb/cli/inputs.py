"""Reads the files that a command names."""

import sys
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from scheduler_core.admission.documents import LARGEST_FILE, too_large
from scheduler_core.admission.manifests import Manifest, read_manifests
from scheduler_core.configuration import DEFAULT_CONFIGURATION
from scheduler_core.errors import InputError
from vcweb.engine.last_good import LastGood
from vcweb.engine.reloading import Configuration

_SUFFIXES = (".yaml", ".yml", ".json")


def load_configuration(file: Path | None, last_good: LastGood | None = None) -> Configuration:
    if file is None:
        return Configuration("the default", lambda: DEFAULT_CONFIGURATION)
    fetch = partial(_read, file)
    # A pipe can be read only once.
    return Configuration(str(file), fetch if file.is_file() else cache(fetch), last_good=last_good)


def load_manifests(names: Iterable[str]) -> list[Manifest]:
    manifests = []
    for name in names:
        found = [each for file, data in contents(name) for each in read_manifests(file, data)]
        if not found:
            raise InputError(f"{name} holds no objects; give -f a file or folder of manifests")
        manifests += found
    return manifests


def contents(name: str) -> Iterator[tuple[str, bytes]]:
    """The name and bytes of a file, of each manifest in a folder, or of standard input."""
    return map(read_file, [name] if name == "-" else map(str, _files(Path(name))))


def read_file(name: str, largest: int = LARGEST_FILE) -> tuple[str, bytes]:
    """From a pipe it reads one byte more than `largest`, so that the reader can refuse it."""
    if name == "-":
        return "standard input", sys.stdin.buffer.read(largest + 1)
    return name, _read(Path(name), largest)


def note(text: str) -> None:
    print(f"vcweb: warning: {text}", file=sys.stderr)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Dot files are editors' and archivers' leavings, such as macOS's ._queue.yaml.
    return sorted(f for f in path.glob("[!.]*") if f.suffix.lower() in _SUFFIXES and f.is_file())


def _read(file: Path, largest: int = LARGEST_FILE) -> bytes:
    try:
        if file.stat().st_size > largest:
            raise InputError(f"{file}: {too_large(largest)}")
        with file.open("rb") as stream:
            return stream.read(largest + 1)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}; check the path") from None
