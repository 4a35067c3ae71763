"""What a queue has held lately: an average in which each half-life counts half as much."""

from typing import Annotated

import msgspec

from scheduler_core.objects.amounts import MOST_RESOURCE_NAMES
from scheduler_core.objects.wire import decode

RECENT_USE_KEY = "vcweb/recent-use"
_FORGOTTEN = 1e-6

_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e30)]
_Amounts = Annotated[dict[str, _Amount], msgspec.Meta(max_length=MOST_RESOURCE_NAMES)]


class RecentUse(msgspec.Struct, frozen=True):
    """Its amounts are `in_whole_gpus`."""

    at: _Amount = 0.0
    average: _Amounts = {}
    held: _Amounts = {}  # since `at`

    def average_at(self, now: float, half_life: float) -> dict[str, float]:
        kept, held = 0.5 ** (max(now - self.at, 0) / half_life), self.held
        average = {name: amount * kept for name, amount in self.average.items()}
        for name, amount in held.items():
            average[name] = average.get(name, 0.0) + amount * (1 - kept)
        return {name: amount for name, amount in average.items() if amount > _FORGOTTEN}


def read_recent_use(text: str) -> RecentUse | None:
    """One that cannot be read is none, and is written over."""
    try:
        return decode(text.encode(), RecentUse) if text else None
    except msgspec.DecodeError:
        return None
