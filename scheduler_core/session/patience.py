"""Lets a soft gang that could start wait a little for its ideal tier.

Its *ideal* tier is the lowest that would fit it if nothing ran.
"""

from scheduler_core.framework.request import GangRequest
from scheduler_core.placement.network_domains import tier_spanned
from scheduler_core.placement.results import Plan
from scheduler_core.session.session import Session
from scheduler_core.state.groups import Group


def waits_for_a_closer_domain(
    session: Session, group: Group, request: GangRequest, plan: Plan
) -> bool:
    """Whether the gang lets this plan go. It then acts as a hard gang until its time is up."""
    patience, topology = session.policy.topology_patience, request.topology
    if not patience or not topology or topology.is_hard or group.patient_until:
        return False
    columns = session.nodes.columns
    if not columns.network.exists or group.begun or not group.below_minimum:
        return False
    ideal = session.nodes.ideal_tier(request)
    if ideal is None or tier_spanned(plan.assignments, columns) <= ideal:
        return False
    session.state.be_patient(group, session.now + patience)
    return True
