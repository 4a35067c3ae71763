"""Amounts of several resources. A missing resource is zero, and zeros are never stored."""

from collections.abc import Collection, Mapping
from fractions import Fraction

from scheduler_core.errors import InputError
from scheduler_core.objects.quantity import (
    CPU,
    ONE_GPU,
    PODS,
    format_amount,
    is_bytes,
    is_device_key,
    is_gpu,
    is_gpu_model,
    parse_amount,
    to_number,
)

Amounts = Mapping[str, int]
Tally = dict[str, int]
Numbers = dict[str, float]

MOST_RESOURCE_NAMES = 256
LONGEST_RESOURCE_NAME = 330  # a domain, a slash, a name, and a ResourceQuota's prefix


def is_resource(name: str) -> bool:
    """Whether scheduling counts this key. `minResources` also carries ResourceQuota's keys."""
    if "/" in name:
        return not name.startswith(("requests.", "limits.", "count/"))
    return name in (CPU, PODS) or is_bytes(name) or name.startswith("attachable-volumes-")


def read_amount(name: str, quantity: object, field: str) -> int:
    """An error names `field` and the resource."""
    try:
        return parse_amount(name, quantity)
    except InputError as error:
        raise InputError(f"{field}.{name}: {error}") from None


def check_names(names: Collection[str], field: str) -> None:
    """Every name becomes a column of the node table, and a row of many pages."""
    if len(names) > MOST_RESOURCE_NAMES:
        raise InputError(
            f"{field}: it names {len(names):,} resources; name {MOST_RESOURCE_NAMES} at most"
        )
    if names and len(longest := max(names, key=len)) > LONGEST_RESOURCE_NAME:
        raise InputError(f"{field}: '{longest[:20]}…' is too long for the name of a resource")


def read_amounts(quantities: Mapping[str, object], field: str, *, zeros: bool = False) -> Tally:
    check_names(quantities, field)
    return {
        name: amount
        for name, quantity in quantities.items()
        if is_resource(name) and ((amount := read_amount(name, quantity, field)) or zeros)
    }


def quota_resource(key: str) -> str:
    """The resource that a ResourceQuota's key is about."""
    return key.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")


def read_quota(quantities: Mapping[str, object], field: str) -> Tally:
    """By ResourceQuota's keys. Where it has two for one thing, as `cpu` is `requests.cpu`, one."""
    check_names(quantities, field)
    amounts: Tally = {}
    for key, quantity in quantities.items():
        name = quota_resource(key)
        if is_resource(name):
            amount = read_amount(name, quantity, field)
            amounts[key if key.startswith("limits.") else name] = amount
    return amounts


def add(tally: Tally, amounts: Amounts, times: int = 1) -> None:
    for name, amount in amounts.items():
        if total := tally.get(name, 0) + amount * times:
            tally[name] = total
        else:
            tally.pop(name, None)


def summed(*parts: Amounts) -> Tally:
    tally: Tally = {}
    for part in parts:
        add(tally, part)
    return tally


def beyond(amounts: Amounts, base: Amounts) -> Tally:
    """How far `amounts` exceeds `base`, in the resources where it does."""
    return {name: over for name, a in amounts.items() if (over := a - base.get(name, 0)) > 0}


def larger(first: Amounts, second: Amounts) -> Tally:
    """The larger amount of each resource."""
    return {**first, **{name: a for name, a in second.items() if a > first.get(name, 0)}}


def smaller_limit(first: Amounts, second: Amounts) -> Tally:
    """The tighter of two limits, in each of which a missing resource is unlimited."""
    return {**first, **{name: min(a, first.get(name, a)) for name, a in second.items()}}


def without_pods(amounts: Amounts) -> Tally:
    return {name: amount for name, amount in amounts.items() if name != PODS}


def without_models(amounts: Amounts) -> Tally:
    """With GPUs counted only in total."""
    return {name: amount for name, amount in amounts.items() if not is_gpu_model(name)}


def without_device_keys(amounts: Amounts) -> Tally:
    """With cards and devices counted only as GPUs."""
    return {name: amount for name, amount in amounts.items() if not is_device_key(name)}


def only_models(amounts: Amounts) -> Tally:
    """The amounts of GPU models alone."""
    return {name: amount for name, amount in amounts.items() if is_gpu_model(name)}


def to_quota_usage(amounts: Amounts) -> dict[str, str]:
    """As `minResources` is written: each amount also under the key that a ResourceQuota uses."""
    return {
        key: format_amount(name, amount)
        for name, amount in amounts.items()
        for key in (name, "count/pods" if name == PODS else f"requests.{name}")
    }


def in_whole_gpus(amounts: Mapping[str, float]) -> Numbers:
    """As annotations and stored history have them: in the scheduler's units, but for GPUs."""
    return {name: a / ONE_GPU if is_gpu(name) else a for name, a in amounts.items()}


def from_whole_gpus(stored: Mapping[str, float]) -> Numbers:
    """The reverse of `in_whole_gpus`."""
    return {name: a * ONE_GPU if is_gpu(name) else a for name, a in stored.items()}


def to_numbers(amounts: Mapping[str, int | Fraction]) -> Numbers:
    return {name: to_number(name, amounts[name]) for name in sorted(amounts)}


def exceeds(needed: Amounts, allowance: Amounts) -> bool:
    """Whether more is needed than allowed. A resource that `allowance` lacks is unlimited."""
    for name, left in allowance.items():  # noqa: SIM110  (thrice as fast)
        if name in needed and needed[name] > left:
            return True
    return False
