"""At most one write is out for each object, until the watch shows the object again."""

from msgspec.structs import replace

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.writes import Create, Emit, SetStatus, Write

RETRY_S = 10.0
_LONGEST_STATUS_PAUSE_S = 3600.0


class Dispatcher:
    def __init__(self, emit: Emit) -> None:
        self.emit = emit
        self._until: dict[tuple[Kind, str], float] = {}
        self._last_for: dict[str, float] = {}
        self._status_pauses: dict[tuple[Kind, str], float] = {}
        self._swept = 0.0

    def send(self, write: Write, now: float, on_behalf_of: str = "") -> None:
        if now > self._swept + 60:
            self._until = {each: until for each, until in self._until.items() if until > now}
            self._last_for = {job: until for job, until in self._last_for.items() if until > now}
            self._swept = now
        if not self.awaits(write.kind, write.key, now):
            until = now + self._pause_after(write)
            self._until[write.kind, write.key] = until
            self._last_for[on_behalf_of] = now + RETRY_S
            self.emit(
                replace(write, on_behalf_of=on_behalf_of) if isinstance(write, Create) else write
            )

    def awaits(self, kind: Kind, key: str, now: float) -> bool:
        return self._until.get((kind, key), now) > now

    def works_for(self, job: str, now: float) -> bool:
        """A write for this Job may still be out, and would need sending again if it were lost."""
        return self._last_for.get(job, now) > now

    def seen(self, kind: Kind, key: str) -> None:
        self._until.pop((kind, key), None)
        self._status_pauses.pop((kind, key), None)

    def _pause_after(self, write: Write) -> float:
        """A status that does not show may be refused for good, so each try waits twice as long."""
        if not isinstance(write, SetStatus):
            return RETRY_S
        about = write.kind, write.key
        pause = 2 * self._status_pauses.get(about, 0) or RETRY_S
        self._status_pauses[about] = pause = min(pause, _LONGEST_STATUS_PAUSE_S)
        return pause
