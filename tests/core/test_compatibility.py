"""docs/compatibility.md says what the code does."""

import re

import pytest
import yaml

from scheduler_core.actions import ACTIONS
from scheduler_core.configuration import ABSENT_ACTIONS, ABSENT_PLUGINS, ALIASES, read_policy
from scheduler_core.framework.arguments import Arguments
from scheduler_core.plugins import PLUGINS
from tests.support.processes import REPOSITORY

PAGE = (REPOSITORY / "docs/compatibility.md").read_text()


def rows(heading):
    section = PAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [
        [cell.strip() for cell in row.split("|")[1:-1]] for row in re.findall(r"\| `.*", section)
    ]


def names(cell):
    return re.findall("`(.*?)`", cell)


def load(actions="allocate", plugins=(), **more):
    document = {"actions": actions, "tiers": [{"plugins": list(plugins)}], **more}
    return read_policy(yaml.safe_dump(document).encode())


@pytest.fixture
def asked(monkeypatch):
    """Every argument and flag that the code reads, with its owner."""
    found, raw = set(), Arguments.raw

    def noting(arguments, name, default):
        found.add((arguments.owner, name))
        return raw(arguments, name, default)

    monkeypatch.setattr(Arguments, "raw", noting)
    load(plugins=[{"name": name} for name in PLUGINS])
    return set(found)


def test_each_action_is_listed_and_is_absent_exactly_if_it_gets_a_warning():
    listed = {names(name)[0]: verdict == "absent" for name, verdict, _ in rows("Actions")}
    known = (*ACTIONS, *ALIASES, *ABSENT_ACTIONS)
    assert listed == {name: bool(load(f"allocate, {name}").warnings) for name in known}


def test_each_plugin_is_listed_and_is_absent_exactly_if_it_gets_a_warning():
    listed = {names(name)[0]: verdict == "absent" for name, verdict, _ in rows("Plugins")}
    known = (*PLUGINS, *ABSENT_PLUGINS)
    assert listed == {name: bool(load(plugins=[{"name": name}]).warnings) for name in known}


def test_the_arguments_and_flags_that_are_not_absent_are_exactly_those_that_are_read(asked):
    present = [row for row in rows("Arguments") if row[2] != "absent"]
    arguments = {(o, name) for row in present for name in names(row[0]) for o in names(row[1])}
    flags = {
        (plugin, name) for row in rows("Flags") for name in names(row[0]) for plugin in PLUGINS
    }
    assert arguments | flags == asked


def test_each_absent_argument_gets_a_warning():
    absent = [row for row in rows("Arguments") if row[2] == "absent"]
    for owner, name in ((o, n) for row in absent for n in names(row[0]) for o in names(row[1])):
        entry = [{"name": owner, "arguments": {name: 1}}]
        policy = load(configurations=entry) if owner in ACTIONS else load(plugins=entry)
        assert [name in warning for warning in policy.warnings] == [True]


@pytest.mark.parametrize("heading", ["Actions", "Plugins", "Arguments", "Flags"])
def test_each_difference_has_its_reason(heading):
    said = {(verdict, bool(why)) for *_, verdict, why in rows(heading)}
    assert ("different", True) in said
    assert said <= {("same", False), ("different", True), ("absent", False)}
