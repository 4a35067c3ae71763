"""Dictionaries that keep no empty entries, so that they stay as small as what is in the cluster."""

from typing import Any, Generic, TypeVar

K = TypeVar("K")
R = TypeVar("R")


def discard(index: dict[K, set[Any]], key: K, member: object) -> None:
    """Take a member out of a key's set."""
    if (members := index.get(key)) is not None:
        members.discard(member)
        if not members:
            del index[key]


def add_at(counts: dict[K, int], key: K, amount: int) -> None:
    """Add to the count at one key."""
    if total := counts.get(key, 0) + amount:
        counts[key] = total
    else:
        counts.pop(key, None)


def count_into(index: dict[Any, dict[K, int]], name: object, key: K, amount: int) -> None:
    """Add to the count at `index[name][key]`."""
    if (counts := index.get(name)) is None:
        counts = index[name] = {}
    if total := counts.get(key, 0) + amount:
        counts[key] = total
    else:
        counts.pop(key, None)
        if not counts:
            del index[name]


class Namespaced(dict[str, R], Generic[R]):
    """Records by `NAMESPACE/NAME`, which can also be listed by namespace."""

    def __init__(self) -> None:
        super().__init__()
        self._keys: dict[str, set[str]] = {}

    def __setitem__(self, key: str, record: R) -> None:
        super().__setitem__(key, record)
        self._keys.setdefault(key.partition("/")[0], set()).add(key)

    def __delitem__(self, key: str) -> None:
        super().__delitem__(key)
        discard(self._keys, key.partition("/")[0], key)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (), None, None, iter(self.items())

    def within(self, namespace: str) -> list[R]:
        """A namespace's records, in order of name."""
        return [self[key] for key in sorted(self._keys.get(namespace, ()))]
