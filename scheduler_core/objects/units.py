"""Amounts as people read them: GPUs, cores and GiB, never milli-units."""

from collections.abc import Iterable
from fractions import Fraction

from scheduler_core.objects.quantity import CPU, GPU, MEMORY, PODS, is_bytes, to_number

_NOUNS = {CPU: "core", GPU: "GPU", PODS: "pod"}
_LABELS = {CPU: "CPU", GPU: "GPUs", MEMORY: "Memory", PODS: "Pods"}
_SPANS = (("d", 86400), ("h", 3600), ("min", 60))
_BYTE_UNITS = (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))


def label(resource: str) -> str:
    return _LABELS.get(resource, resource)


def noun(resource: str) -> str:
    """`label`, for the middle of a sentence."""
    return MEMORY if resource == MEMORY else label(resource)


def in_reading_order(resources: Iterable[str]) -> list[str]:
    """Devices first, since they are what a batch cluster runs out of."""
    return sorted(set(resources), key=lambda name: ("/" not in name, name not in _LABELS, name))


def figure(resource: str, number: float) -> str:
    """A number of cores, bytes or devices, for a column whose heading names the resource."""
    if not is_bytes(resource) or not number:
        return plain(number)
    for unit, size in _BYTE_UNITS:
        if abs(number) >= size:
            return f"{plain(round(number / size, 2))} {unit}"
    return f"{plain(number)} B"


def phrase(resource: str, number: float) -> str:
    """A number of cores, bytes or devices with its noun, as in "16 GPUs"."""
    if resource in _NOUNS:
        return count(number, _NOUNS[resource])
    return f"{figure(resource, number)} {'of ' if is_bytes(resource) else ''}{resource}"


def say(resource: str, amount: int | Fraction) -> str:
    """`phrase`, for an amount in the scheduler's own units."""
    return phrase(resource, to_number(resource, amount))


def count(number: float, thing: str) -> str:
    return f"{plain(number)} {thing}{'' if number == 1 else 's'}"


def plain(number: float) -> str:
    return f"{number:,.{3 if abs(number) < 10 else 1}f}".rstrip("0").rstrip(".")


def duration(seconds: float) -> str:
    """In its two largest units, as in "1 h 58 min"."""
    left = max(int(seconds), 0)
    parts: list[tuple[int, str]] = []
    for unit, size in (*_SPANS, ("s", 1)):
        number, left = divmod(left, size)
        if number or parts:
            parts.append((number, unit))
    return " ".join(f"{number} {unit}" for number, unit in parts[:2] if number) or "0 s"


def span(seconds: float) -> str:
    """`duration`, finely enough for two waits to be compared."""
    unit, size = next(((unit, size) for unit, size in _SPANS[1:] if seconds >= size), ("s", 1))
    return f"{seconds / size:,.{int(size > 1)}f} {unit}"
