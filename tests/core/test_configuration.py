import pytest
import yaml

from scheduler_core.configuration import DEFAULT_CONFIGURATION, read_policy
from scheduler_core.errors import InputError
from tests.support.builders import conf, factor


def tier(*plugins, actions="allocate"):
    return yaml.safe_dump({"actions": actions, "tiers": [{"plugins": list(plugins)}]}).encode()


def test_the_default_is_the_one_that_volcano_installs():
    policy = read_policy()
    assert (policy.actions, policy.warnings) == (("enqueue", "allocate", "backfill"), ())
    assert [type(each).__name__ for each in policy.group_orders] == ["Priority", "Gang", "Drf"]


def in_config_map(text):
    data = {"volcano-scheduler.conf": text}
    return yaml.safe_dump({"apiVersion": "v1", "kind": "ConfigMap", "data": data}).encode()


@pytest.mark.parametrize(
    "saved",
    [
        in_config_map,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}---\n".encode(),
        lambda text: text.replace("1.5", "'1.50'").encode(),
    ],
)
def test_it_reads_the_same_however_it_was_saved(saved):
    policy = read_policy(saved(factor(1.5).decode()))
    assert (policy.admission_tests[0].factor, policy.warnings) == (1.5, ())


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (tier({"name": "proportoin"}), "no plugin 'proportoin'; did you mean proportion"),
        (tier(actions="enqueue, alocate"), "no action 'alocate'; did you mean allocate"),
        (tier(actions=["allocate"]), "actions must be one string"),
        (tier("gang"), "plugins must be a list; write each entry as '- name"),
        (tier({"name": "gang", "enableJobOrder": "often"}), "gang: enableJobOrder is 'often'"),
        (tier({"name": "binpack", "arguments": {"binpack.weight": 1.5}}), "binpack.weight is 1.5"),
        (tier({"name": "binpack", "arguments": ["x"]}), "arguments must be a mapping"),
        (b"actions: allocate\ntiers: [{plugin: []}]", "it takes only plugins"),
        (b"actions: allocate\ntier: []", "did you mean tiers"),
        (conf(gather_after="90s"), "2m or more"),
        (conf(gather_after="2 days"), "a duration such as"),
        (b"", "not a scheduler configuration"),
        (b"kind: ConfigMap", "not a scheduler configuration"),
        (in_config_map("actions: [\n"), "in volcano-scheduler.conf, line 2: not valid YAML"),
        (DEFAULT_CONFIGURATION + b" " * 2**20, "1 MiB at most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_by_name(data, said):
    with pytest.raises(InputError, match=said):
        read_policy(data)


def test_what_volcano_has_and_we_lack_is_accepted_with_a_warning_each():
    unknown = {"name": "binpack", "arguments": {"binpack.wieght": 2}}
    policy = read_policy(tier({"name": "tdm"}, unknown, actions="allocate, shuffle"))
    assert policy.actions == ("allocate",)
    named = zip(["shuffle", "tdm", "binpack.wieght"], policy.warnings, strict=True)
    assert all(name in warning for name, warning in named)


def test_a_flag_turns_off_one_hook_of_a_plugin_and_no_other():
    policy = read_policy(tier({"name": "priority", "enableJobOrder": "false"}))
    assert (len(policy.group_orders), len(policy.pod_orders)) == (0, 1)


def test_two_plugins_that_divide_the_cluster_get_a_warning_and_the_first_is_heard():
    policy = read_policy(tier({"name": "capacity"}, {"name": "proportion"}))
    assert (policy.fair_shares[0].share_field, len(policy.warnings)) == ("deserved", 1)
