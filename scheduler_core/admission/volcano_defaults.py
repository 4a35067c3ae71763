"""The defaults that Volcano's webhook writes into a Job, and that its controller counts on."""

from collections.abc import Iterator

from scheduler_core.admission.job_spec import JobSpec
from scheduler_core.objects.pod import SCHEDULER_NAME
from scheduler_core.objects.wire import Json, dig, merge_patch


def with_volcano_defaults(given: Json, spec: JobSpec) -> Json:
    """`given` with its defaults written out. `spec` is what reviewing it gave."""
    tasks = []
    for written, task in zip(given["tasks"], spec.tasks.values(), strict=True):
        defaults: Json = {
            "name": task.name,
            "minAvailable": task.min_available,
            "maxRetry": task.max_retry,
        }
        if dns_policy := dig(task.template, "spec", "dnsPolicy"):
            defaults["template"] = {"spec": {"dnsPolicy": dns_policy}}
        tasks.append(merge_patch(written, defaults))
    whole = given | {
        "queue": spec.queue,
        "schedulerName": given.get("schedulerName") or SCHEDULER_NAME,
        "minAvailable": spec.min_available,
        "maxRetry": spec.max_retry,
        "tasks": tasks,
    }
    plugins = given.get("plugins") or {}
    if implied := {name: list[str]() for name in spec.plugins if name not in plugins}:
        whole["plugins"] = plugins | implied
    return whole


def missing_defaults(given: Json, spec: JobSpec) -> Iterator[str]:
    """The fields that `with_volcano_defaults` would fill in."""
    whole = with_volcano_defaults(given, spec)
    for name, value in whole.items():
        if name != "tasks" and value != given.get(name, 0):
            yield name
    for position, (written, task) in enumerate(zip(given["tasks"], whole["tasks"], strict=True)):
        for name, value in task.items():
            if value != written.get(name):
                field = "template.spec.dnsPolicy" if name == "template" else name
                yield f"tasks[{position}].{field}"
