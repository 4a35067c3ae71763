"""Why a group has too few pods that the scheduler could place."""

from collections import Counter

from scheduler_core.framework.request import GangRequest, count_role
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.pod import SCHEDULER_NAME, Pod, Standing
from scheduler_core.objects.topology import SubGroup
from scheduler_core.objects.units import count, plain
from scheduler_core.objects.workload import MIN_MEMBER_KEY, Workload
from scheduler_core.reporting.report import Cause, Code, Verdict
from scheduler_core.state.groups import Group
from scheduler_core.state.missing_pods import MISSING_PODS_GRACE_S


def outgrown(group: Group, workload: Workload) -> Cause:
    """Its workload will never make as many pods as its minimum."""
    least, most = group.spec.min_member, workload.most_pods or 0
    key = MIN_MEMBER_KEY.partition("/")[2]
    if workload.is_ordered:
        why = "its StatefulSet makes each only once the one before is ready"
        advice = "Set podManagementPolicy to Parallel."
    elif workload.owner.kind == Kind.DEPLOYMENT.title:
        why = f"its Deployment has asked for only {plain(most)} of this version"
        advice = f"In a rolling update, use the strategy Recreate; otherwise lower {key}."
    else:
        why, advice = f"its workload makes only {plain(most)} at a time", f"Lower {key}."
    summary = f"Needs {count(least, 'pod')} at once, and {why}. {advice}"
    return Cause(Code.NOT_ENOUGH_PODS, summary, "", "pods", least, most, unusual=Verdict.CHANGE)


def missing_pods(group: Group, request: GangRequest) -> Cause:
    """The cause for a group that has too few pods for its minimum."""
    if _has_unplaceable_pods(group):
        for pod in sorted(group.pods.values(), key=lambda pod: pod.key):
            match pod.standing:
                case Standing.REFUSED if pod.devices:  # it may be a claim or its node that failed
                    summary = f"Pod {_name(pod)} could not be bound; it will be tried again."
                    return Cause(Code.BIND_REFUSED, summary, pod.refusal)
                case Standing.REFUSED:
                    summary = (
                        f"The cluster refused to bind pod {_name(pod)}; it will be tried again."
                    )
                    return Cause(Code.BIND_REFUSED, summary, pod.refusal)
                case Standing.FOREIGN:
                    other = pod.scheduler or "default-scheduler"
                    return Cause(
                        Code.OTHER_SCHEDULER,
                        f"Pod {_name(pod)} names the scheduler {other}; "
                        f"set its schedulerName to {SCHEDULER_NAME}.",
                    )
                case Standing.GATED if pod.devices and pod.devices.awaits and not pod.gated:
                    return Cause(Code.DEVICES, f"Pod {_name(pod)} waits: {pod.devices.awaits}.")
                case Standing.GATED:
                    return Cause(Code.GATED, f"Pod {_name(pod)} has a scheduling gate.")
    minimum = request.minimum
    have, wanted, noun = sum(map(len, request.pod_sets.values())), minimum.pods, "pod"
    done = group.ready
    if have >= wanted and (cause := _incomplete_sub_groups(group, request)):
        return cause
    if minimum.roles_bind:
        for role, short in minimum.roles:
            if count_role(request.pod_sets, role) < short:
                have, wanted, noun = count_role(request.pod_sets, role), short, f"{role} pod"
                done = group.ready_by_role.get(role, 0)
    least = max(wanted + done, 1)
    absent = "it does not exist" if least == 1 else "not all of them exist"
    summary = f"Needs {least} {noun}{'s' * (least > 1)}, and {absent}."
    detail = f"{have + done} of {least} {noun}s exist." if least > 1 else ""
    if group.abandoned:
        minutes = plain(MISSING_PODS_GRACE_S / 60)
        detail += f" None has come for {minutes} minutes, so it reserves nothing."
    return Cause(Code.NOT_ENOUGH_PODS, summary, detail.lstrip(), "pods", wanted + done, have + done)


def _incomplete_sub_groups(group: Group, request: GangRequest) -> Cause | None:
    """The cause for a group that has the pods in all, and not in whole sub-groups."""
    policies, waiting = group.sub_group_policies, Counter[SubGroup | None]()
    for pod_set, pods in request.pod_sets.items():
        waiting[pod_set.sub_group] += len(pods)
    complete = Counter(n.policy for n, unit in request.sub_groups if 0 < unit.short <= waiting[n])
    for position, lacking in enumerate(request.minimum.sub_groups):
        if complete[position] < lacking:
            name, _, _, size, least, _ = policies[position]
            have = least - lacking + complete[position]
            needs = (
                f"Needs {count(least, 'sub-group')} of {count(size, 'pod')} under the policy {name}"
            )
            summary = f"{needs}, and not all of those pods exist."
            detail = f"{have} of {least} have their pods."
            return Cause(Code.NOT_ENOUGH_PODS, summary, detail, "pods", least * size, have * size)
    for sub_group, unit in request.sub_groups:
        if waiting[sub_group] < unit.short:
            name, size = policies[sub_group.policy].name, policies[sub_group.policy].size
            have = size - unit.short + waiting[sub_group]
            summary = (
                f"A sub-group under the policy {name} needs {size} pods, and not all of them exist."
            )
            return Cause(
                Code.NOT_ENOUGH_PODS, summary, f"{have} of {size} pods exist.", "pods", size, have
            )
    return None


def _has_unplaceable_pods(group: Group) -> bool:
    return any(group.counts[s] for s in (Standing.REFUSED, Standing.FOREIGN, Standing.GATED))


def _name(pod: Pod) -> str:
    return pod.key.partition("/")[2]
