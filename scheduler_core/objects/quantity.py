"""Kubernetes quantities as exact integers: thousandths of cores and GPUs, and else whole units."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from scheduler_core.errors import InputError

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
GPU = "nvidia.com/gpu"
GPU_MODEL = "gpu-model/"  # followed by a model's name, it is the resource of such GPUs
ONE_GPU = 1000
VGPU_NUMBER = "volcano.sh/vgpu-number"
VGPU_MEMORY = "volcano.sh/vgpu-memory"
VGPU_CORES = "volcano.sh/vgpu-cores"
VGPU_PERCENT = "volcano.sh/vgpu-memory-percentage"  # no node has it
DEVICE_CLASS = "deviceclass/"  # followed by a class's name, it counts the devices given through it

LARGEST = 2**63 - 1
# Node columns are 64-bit. Nodes are cut to this and pods to one more, so that sums cannot
# overflow and an absurd pod still fits nowhere.
LARGEST_ON_A_NODE = 2**52
_LONGEST_TEXT = 64
_LARGEST_EXPONENT = 64

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {
    suffix: Fraction(1000) ** power
    for power, suffix in enumerate(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"], -3)
}
_SUFFIXES = {**_BINARY, **_DECIMAL}
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_QUANTITY = re.compile(rf"({_NUMBER})(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))")
_MISSPELT_UNIT = re.compile(rf"({_NUMBER})\s*([KMGTPE])(i?)B?", re.IGNORECASE)


def parse_exact(value: object) -> Fraction:
    """The quantity's value in cores, bytes or devices, unrounded."""
    text = str(value)
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"'{text[:20]}…' is too long for a quantity; write one such as 8 or 16Gi")
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise InputError(f"{text!r} is not a quantity; {_advice(text)}")
    number, exponent, suffix = match.groups()
    if exponent and abs(int(exponent)) > _LARGEST_EXPONENT:
        raise InputError(f"{text!r} is out of range; use an exponent between -18 and 18")
    exact = Fraction(number) * (Fraction(10) ** int(exponent) if exponent else _SUFFIXES[suffix])
    if exact < 0:
        raise InputError(f"{text!r} is negative; write 0 or more")
    if exact > LARGEST:
        raise InputError(f"{text!r} is too large; write less than 8Ei")
    return exact


def parse_amount(resource: str, value: object) -> int:
    """The quantity in the unit that `resource` is counted in, rounded up as Kubernetes does."""
    return _parse_amount(unit_of(resource), str(value))


@lru_cache(maxsize=4096)
def _parse_amount(unit: int, text: str) -> int:
    return math.ceil(parse_exact(text) * unit)


def unit_of(resource: str) -> int:
    """The amount that is one core, byte or device."""
    return 1000 if resource == CPU else ONE_GPU if is_gpu(resource) else 1


def _advice(text: str) -> str:
    if match := _MISSPELT_UNIT.fullmatch(text.strip()):
        number, letter, binary = match[1], match[2].upper(), match[3]
        if binary:
            return f"write {number}{letter}i"
        return f"write {number}{letter}i (powers of 1024) or {number}{letter.replace('K', 'k')}"
    if "," in text:
        return "use a point for decimals and no thousands separator, as in 1.5 or 1500"
    return "write a number with an optional suffix, such as 8, 500m or 16Gi"


def format_amount(resource: str, amount: int) -> str:
    """The amount as a quantity, spelt as Kubernetes would."""
    if unit_of(resource) == 1000:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(resource):
        for suffix, unit in reversed(_BINARY.items()):
            if amount % unit == 0:
                return f"{amount // unit}{suffix}"
    return str(amount)


def is_gpu_model(resource: str) -> bool:
    return resource.startswith(GPU_MODEL)


def is_gpu(resource: str) -> bool:
    """Whether it is GPUs in total, or those of one model."""
    return resource == GPU or resource.startswith(GPU_MODEL)


def is_device_key(resource: str) -> bool:
    """Whether it counts one way of asking for devices. It binds only the queues that name it."""
    return resource.startswith((DEVICE_CLASS, "volcano.sh/vgpu-"))


def in_total(resource: str) -> str:
    """The resource itself, or for a GPU model the GPUs that it is a part of."""
    return GPU if is_gpu_model(resource) else resource


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-")


def to_number(resource: str, amount: int | Fraction) -> float:
    """The amount in the units that people and the API use: cores, bytes and devices."""
    whole, rest = divmod(amount, unit := unit_of(resource))
    return float(amount / unit) if rest else whole
