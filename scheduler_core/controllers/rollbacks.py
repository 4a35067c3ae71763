"""Deletes the pods of the gangs that sessions have rolled back, until they have gone."""

from scheduler_core.controllers.dispatch import Dispatcher
from scheduler_core.objects.events import event
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.writes import Evict
from scheduler_core.state.cluster import ClusterState

_WHY = "Rolled back: only part of its gang was bound, and the rest could not be."


class RollbackController:
    def __init__(self, state: ClusterState, dispatcher: Dispatcher) -> None:
        self._state = state
        self._dispatcher = dispatcher
        self._told: set[str] = set()

    def run(self, now: float) -> None:
        state = self._state
        for key, doomed in list(state.rolling_back.items()):
            if key not in self._told and (group := state.groups.get(key)) and group.exists:
                about = Kind.POD_GROUP, key, group.spec.uid
                self._dispatcher.emit(event(*about, "RolledBack", _WHY, now, warning=True))
            doomed[:] = filter(state.still_runs, doomed)
            for pod in doomed:
                self._dispatcher.send(Evict(pod.key, pod.uid, _WHY, obeys_budgets=False), now)
            if not doomed:
                del state.rolling_back[key]
        self._told = set(state.rolling_back)
