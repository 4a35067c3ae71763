"""Finds queues, and the jobs and pods that a person may see, those that have gone included."""

import msgspec
from django.db.models import Q

from vcweb.mirror.history import Run
from vcweb.mirror.models import Job, PodGroup, Queue
from vcweb.queues.access import Access

MOST = 20


class Found(msgspec.Struct):
    """Up to 20 of each. `pod_groups` are found by their pods' names too."""

    queues: list[str]
    jobs: list[str]
    pod_groups: list[str]
    gone: list[str]


def search(access: Access, text: str) -> Found:
    if not (text := text.strip()):
        return Found([], [], [], [])
    pod = Q(pod_names__icontains=text.rpartition("/")[2] or text)
    groups = PodGroup.objects.filter((Q(key__icontains=text) & Q(jobs=None)) | pod)
    gone = Run.objects.filter(group__icontains=text).exclude(
        group__in=PodGroup.objects.values("key")
    )
    return Found(
        list(Queue.objects.filter(name__icontains=text).values_list("name", flat=True)[:MOST]),
        list(
            access.only_seen(Job.objects.filter(key__icontains=text)).values_list("key", flat=True)[
                :MOST
            ]
        ),
        list(access.only_seen(groups).values_list("key", flat=True)[:MOST]),
        list(
            dict.fromkeys(
                access.only_seen(gone).order_by("-gone").values_list("group", flat=True)[:MOST]
            )
        ),
    )
