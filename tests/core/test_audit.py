"""Every `World` shows that a sound ledger passes. These show that an unsound one does not."""

import pytest

from scheduler_core.state.audit import mismatches
from tests.support.builders import gang, node
from tests.support.world import World


@pytest.mark.parametrize(
    ("amounts_of", "named"),
    [
        (lambda state: state.nodes.used.by_node["n1"], "the nodes' used"),
        (lambda state: state.nodes.view()[1].free, "the nodes' free room"),
        (lambda state: state.groups["default/g"].allocated, "group default/g"),
        (lambda state: state.queues.root.totals.allocated, "queue root"),
    ],
)
def test_a_total_that_has_drifted_is_named(amounts_of, named):
    state = World(node("n1"), gang("g", 2, cpu=1)).state
    amounts_of(state)["cpu"] += 1
    assert named in mismatches(state)
