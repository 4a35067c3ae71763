"""Amounts as people read them: GPUs, cores and GiB, never milli-units."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from fractions import Fraction

from scheduler_core.objects.amounts import without_device_keys
from scheduler_core.objects.quantity import (
    CPU,
    DEVICE_CLASS,
    GPU,
    GPU_MODEL,
    MEMORY,
    PODS,
    is_bytes,
    is_device_key,
    is_gpu,
    is_gpu_model,
    to_number,
)

_NOUNS = {CPU: "core", GPU: "GPU", PODS: "pod"}
_LABELS = {CPU: "CPU", GPU: "GPUs", MEMORY: "Memory", PODS: "Pods"}
_SPANS = (("d", 86400), ("h", 3600), ("min", 60))
_BYTE_UNITS = (("TiB", 2**40), ("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10))


def label(resource: str) -> str:
    if is_gpu_model(resource):
        return f"{resource.removeprefix(GPU_MODEL)} GPUs"
    return _LABELS.get(resource, resource)


def noun(resource: str) -> str:
    """`label`, for the middle of a sentence."""
    return MEMORY if resource == MEMORY else label(resource)


def in_reading_order(resources: Iterable[str]) -> list[str]:
    """Devices first, since they are what a batch cluster runs out of."""
    return sorted(set(resources), key=_reading_rank)


def _reading_rank(name: str) -> tuple[bool, bool, bool, str]:
    return is_device_key(name), "/" not in name, name not in _LABELS, name


def nearest_resource(name: str, offered: Iterable[str], cutoff: float = 0.9) -> str | None:
    """The offered resource that `name` may be a mistake for. Any GPU model may be for another."""
    if is_gpu_model(name):
        offered, cutoff = filter(is_gpu_model, offered), 0.0
    by_spelling = {each.lower(): each for each in offered}
    # A model is often named by a part of its label, as h100 is of NVIDIA-H100-80GB-HBM3.
    part = name.lower().removeprefix(GPU_MODEL)
    close = [each for each in by_spelling if is_gpu_model(each) and part in each]
    close += get_close_matches(name.lower(), by_spelling, n=1, cutoff=cutoff)
    return by_spelling[close[0]] if close else None


def figure(resource: str, number: float) -> str:
    """A number of cores, bytes or devices, for a column whose heading names the resource."""
    if is_gpu(resource) and abs(number) >= 10 and round(number, 2) == round(number, 6):
        return f"{number:,.2f}".rstrip("0").rstrip(".")  # a quarter of a card is not rounded away
    if not is_bytes(resource) or not number:
        return plain(number)
    for unit, size in _BYTE_UNITS:
        if abs(number) >= size:
            return f"{plain(round(number / size, 2))} {unit}"
    return f"{plain(number)} B"


def phrase(resource: str, number: float) -> str:
    """A number of cores, bytes or devices with its noun, as in "16 GPUs"."""
    if is_gpu(resource):
        gpus = label(resource)
        return f"{figure(resource, number)} {gpus.removesuffix('s') if number == 1 else gpus}"
    if resource in _NOUNS:
        return count(number, _NOUNS[resource])
    if resource.startswith(DEVICE_CLASS):
        return count(number, f"{resource.removeprefix(DEVICE_CLASS)} device")
    return f"{figure(resource, number)} {'of ' if is_bytes(resource) else ''}{resource}"


def say(resource: str, amount: int | Fraction) -> str:
    """`phrase`, for an amount in the scheduler's own units."""
    return phrase(resource, to_number(resource, amount))


def size_of(requests: Mapping[str, int]) -> str:
    """A pod's requests, as in "8 GPUs, 64 cores and 1 TiB of memory"."""
    left_out = (PODS, GPU) if any(map(is_gpu_model, requests)) else (PODS,)
    requests = without_device_keys(requests) if GPU in requests else requests
    parts = [say(r, requests[r]) for r in in_reading_order(requests) if r not in left_out]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "a pod slot"


def listing(numbers: Mapping[str, float]) -> str:
    """Several amounts, as in "12 GPUs (8 H100, 4 L4), 64 cores"."""
    names = in_reading_order(name for name in numbers if numbers[name])
    names = [name for name in names if not is_device_key(name)] if GPU in names else names
    models = [name for name in names if is_gpu_model(name)] if GPU in names else []
    parts = {name: phrase(name, numbers[name]) for name in names if name not in models}
    if len(models) == 1 and numbers[models[0]] == numbers[GPU]:
        parts[GPU] = phrase(models[0], numbers[GPU])
    elif models:
        by_model = (
            f"{figure(each, numbers[each])} {each.removeprefix(GPU_MODEL)}" for each in models
        )
        parts[GPU] += f" ({', '.join(by_model)})"
    return ", ".join(parts.values())


def hours_of(resource: str, number: float) -> str:
    """Hours of cores, GiB or devices, as in "5,000 GPU-hours"."""
    if is_bytes(resource):
        return f"{count(number, 'GiB-hour')} of {resource}"
    if is_gpu_model(resource):
        return count(number, f"{resource.removeprefix(GPU_MODEL)} GPU-hour")
    if resource in _NOUNS:
        return count(number, f"{_NOUNS[resource]}-hour")
    return f"{count(number, 'hour')} of {resource}"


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
