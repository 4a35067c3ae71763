"""Keeps the room of a hard unit's lost pods for their replacements, for a minute."""

from scheduler_core.objects.amounts import Amounts, summed
from scheduler_core.objects.pod import Pod, Standing
from scheduler_core.session.gathering import NodeReservation
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def reserve_vacancies(session: Session) -> dict[Group, NodeReservation]:
    """The room that is kept now, by group. Vacancies that have run out are forgotten."""
    state, rows, reservations = session.state, session.nodes.columns.rows, {}
    for group, vacancies in list(state.vacancies.items()):
        vacancies[:] = [each for each in vacancies if each.until > session.now]
        if not vacancies or state.groups.get(group.key) is not group:
            del state.vacancies[group]
            continue
        room: dict[int, Amounts] = {}
        for vacancy in vacancies:
            if (row := rows.get(vacancy.pod.node)) is not None and _is_missed(group, vacancy.pod):
                room[row] = summed(room.get(row, {}), vacancy.pod.shape.takes)
                session.wake_at(vacancy.until)
        if room:
            reservations[group] = NodeReservation(group, room, None, is_for_replacements=True)
    return reservations


def _is_missed(group: Group, lost: Pod) -> bool:
    """Whether a hard unit that the pod was in is below its minimum, and has other pods running."""
    if not group.exists or group.restarting:
        return False
    is_short = group.below_minimum or group.ready < group.spec.min_member
    if group.topology and group.topology.is_hard and is_short and group.counts[Standing.HOLDING]:
        return True
    if not lost.sub_group or lost.sub_group.policy >= len(group.sub_group_policies):
        return False
    policy, holding = group.sub_group_policies[lost.sub_group.policy], group.sub_groups.holding
    is_hard = bool(policy.topology and policy.topology.is_hard)
    return is_hard and 0 < holding[lost.sub_group] < policy.size
