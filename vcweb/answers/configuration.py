"""What the pages and the API say about the scheduler's configuration."""

from functools import lru_cache

from scheduler_core.advice import advice_on
from scheduler_core.configuration import read_policy
from scheduler_core.errors import InputError
from scheduler_core.framework.policy import Policy
from vcweb.answers.resources import resources_of
from vcweb.mirror.models import ClusterStatus


def running_policy(status: ClusterStatus) -> Policy | None:
    """None if the worker is of a release whose configuration this one cannot read."""
    return _read(status.configuration)


def advice(status: ClusterStatus) -> list[str]:
    """Where the running configuration does worse by large GPU jobs than the recommended one."""
    policy = running_policy(status)
    return advice_on(policy, resources_of(status)) if policy else []


@lru_cache(maxsize=1)
def _read(configuration: str) -> Policy | None:
    try:
        return read_policy(configuration.encode())
    except InputError:
        return None
