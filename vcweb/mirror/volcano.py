"""Volcano's own deserved, from its scheduler's metrics, to show beside our estimate."""

from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from scheduler_core.objects.amounts import Numbers
from scheduler_core.objects.quantity import CPU, MEMORY, PODS
from vcweb.mirror.models import Queue

_PREFIX = "volcano_queue_deserved_"
_LARGEST_REPLY = 64 * 2**20


def read_deserved(text: str) -> dict[str, Numbers]:
    wanted = "\n".join(line for line in text.splitlines() if line.startswith(_PREFIX))
    deserved: dict[str, Numbers] = {}
    for family in text_string_to_metric_families(wanted):
        for _, labels, value, *_ in family.samples:
            suffix = family.name.removeprefix(_PREFIX)
            name = {"milli_cpu": CPU, "memory_bytes": MEMORY}.get(suffix) or labels.get("resource")
            if name and name != PODS and 0 <= value < 2**63:
                numbers = deserved.setdefault(labels.get("queue_name", ""), {})
                numbers[name] = value if name == MEMORY else value / 1000
    return deserved


def copy_deserved(url: str) -> None:
    """If the metrics cannot be read, the last figures go too: old ones would mislead."""
    deserved: dict[str, Numbers] = {}
    try:
        with urlopen(url, timeout=10) as reply:
            deserved = read_deserved(reply.read(_LARGEST_REPLY).decode(errors="replace"))
    finally:
        for name, stored in list(Queue.objects.values_list("name", "volcano_deserved")):
            if stored != deserved.get(name):
                Queue.objects.filter(name=name).update(volcano_deserved=deserved.get(name))
