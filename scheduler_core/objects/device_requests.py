"""The requests and constraints of a claim, as placement reads them. All of it is hashable."""

from typing import NamedTuple

import msgspec

from scheduler_core.objects.constraints import Toleration
from scheduler_core.objects.device_slices import Device
from scheduler_core.objects.selectors import evaluate

ALL = 0  # as a count: every device that matches
MOST_DEVICES = 32  # in one claim


class DeviceToleration(Toleration, frozen=True, omit_defaults=True):
    """A request's toleration. It is copied into the results, where eviction reads its seconds."""

    toleration_seconds: int | None = None


class Alternative(msgspec.Struct, frozen=True, cache_hash=True):
    """One way to meet a request: its `exactly`, or an entry of its `firstAvailable`."""

    name: str  # as results give it: REQUEST, or REQUEST/ALTERNATIVE
    device_class: str
    selectors: tuple[str, ...] = ()
    tolerations: tuple[DeviceToleration, ...] = ()
    count: int = 1

    def is_among(self, requests: tuple[str, ...] | list[str]) -> bool:
        """Whether a constraint or a config entry with these `requests` is about it."""
        return not requests or self.name in requests or self.name.partition("/")[0] in requests

    def selects(self, device: Device) -> bool | str:
        """Whether the device passes every selector, or else the error that one ends in."""
        return selects(self.selectors, device)

    def tolerates(self, device: Device) -> bool:
        """Whether no taint keeps it from the device."""
        return all(any(each.tolerates(t) for each in self.tolerations) for t in device.hard_taints)


def selects(selectors: tuple[str, ...], device: Device) -> bool | str:
    """Whether the device passes these selectors in turn, or else the error that one ends in."""
    for expression in selectors:
        if (answer := evaluate(expression, device.properties)) is not True:
            return answer
    return True


class MatchAttribute(NamedTuple):
    """The devices of these requests, or with none of all, must agree in this attribute."""

    attribute: str
    requests: tuple[str, ...]


class ClaimRequests(msgspec.Struct, frozen=True, cache_hash=True):
    """All that decides which devices a claim may get."""

    requests: tuple[tuple[Alternative, ...], ...] = ()
    constraints: tuple[MatchAttribute, ...] = ()

    def alternative(self, name: str) -> Alternative | None:
        """The one that a result names."""
        return next((e for request in self.requests for e in request if e.name == name), None)


class WantedClaim(NamedTuple):
    """One of a pod's claims that has no devices yet."""

    name: str  # in the pod's `resourceClaims`
    asks: ClaimRequests
    shared_key: str = ""  # of a claim that the pod names itself, and so others may too
