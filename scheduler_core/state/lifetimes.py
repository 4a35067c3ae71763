"""The starts and ends of pods' time on their nodes, from which usage is counted."""

from collections.abc import Callable

from msgspec.structs import replace

from scheduler_core.objects.pod import Pod
from scheduler_core.objects.pod_group import PodGroup
from scheduler_core.state.pods import is_on_record

Lifetimes = dict[str, tuple[Pod, PodGroup, float | None]]  # by UID, each with its end if it has one


def note_lifetime(
    lifetimes: Lifetimes,
    old: Pod | None,
    new: Pod | None,
    now: float,
    spec_of: Callable[[Pod], PodGroup],
) -> None:
    """Note a start or an end, as one version of a pod replaces another. None stands for no pod."""
    if old and new and old.uid == new.uid:
        if is_on_record(old) == is_on_record(new) and old.finished == new.finished:
            has_new_model = new.shape.model not in ("", old.shape.model)
            may_grow = (old.asked or new.devices) and not new.finished
            if old.uid in lifetimes and (has_new_model or may_grow):
                lifetimes[old.uid] = new, *lifetimes[old.uid][1:]
            elif has_new_model and not new.finished:
                note_lifetime(lifetimes, None, new, now, spec_of)
            return
        if is_on_record(old) and new.finished:
            new = replace(new, ended_at=new.ended_at or now)
            if old.devices:  # a finished pod has no claims
                new = replace(new, shape=old.shape, devices=old.devices)
    elif old and is_on_record(old) and not old.finished:
        lifetimes[old.uid] = old, spec_of(old), now
    # Of a pod that is first seen finished, nothing is known unless it says when that was.
    if new and is_on_record(new) and (new.ended_at or not new.finished):
        end = min(new.ended_at, now) if new.finished else None  # a node's clock may be ahead
        lifetimes[new.uid] = new, spec_of(new), end
