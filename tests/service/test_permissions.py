"""The permissions that vcweb asks about are those that its roles grant."""

import yaml

from scheduler_core.objects.kinds import WATCHED
from tests.support.processes import REPOSITORY
from vcweb.cluster.kubernetes.permissions import NODE_LOCK, SCHEDULING, Permission


def granted(file):
    rules = next(yaml.safe_load_all((REPOSITORY / file).read_text()))["rules"]
    return {
        (verb, group, resource)
        for rule in rules
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
    }


def as_rules(permissions):
    return {(p.verb, p.group, f"{p.kind.plural}/{p.subresource}".rstrip("/")) for p in permissions}


def test_the_schedulers_role_grants_exactly_what_the_doctor_asks_for():
    assert granted("deploy/scheduler-role.yaml") == as_rules(SCHEDULING)


def test_only_the_node_locks_own_role_lets_nodes_be_changed():
    assert granted("deploy/node-lock/role.yaml") == as_rules(NODE_LOCK)
    assert granted("deploy/scheduler-role.yaml").isdisjoint(as_rules(NODE_LOCK))


def test_the_last_releases_role_has_all_that_scheduling_cannot_do_without():
    required = as_rules(each for each in SCHEDULING if not each.without)
    assert required <= granted("tests/releases/0.1.0/scheduler-role.yaml")


def test_the_observers_role_watches_every_kind_and_writes_none():
    rules = granted("deploy/observer-role.yaml")
    assert (
        as_rules(Permission(verb, kind) for verb in ("list", "watch") for kind in WATCHED) <= rules
    )
    assert {verb for verb, *_ in rules} == {"get", "list", "watch"}
