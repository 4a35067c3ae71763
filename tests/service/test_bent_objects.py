"""Whatever is in one field of one object, a healthy Job starts and the report is recorded."""

import pickle
import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler_core.configuration import read_policy
from scheduler_core.objects.changes import Put
from scheduler_core.objects.kinds import WATCHED, Kind, kind_of, read
from scheduler_core.objects.wire import dig, key_of
from scheduler_core.simulation.cluster import SimulatedCluster
from scheduler_core.simulation.simulation import Simulation
from tests.support import builders as b
from tests.support.bending import BENDS, FIELDS, SPECIMENS, as_json, bent
from vcweb.mirror.recorder import Recorder

PLUGINS = {name: {} for name in ("pdb", "cdp", "sla", "resourcequota", "nodegroup")}
PLUGINS["nodegroup"] = {"arguments": {"strict": False}}
PLUGINS["proportion"] = {"arguments": {"usage-half-life": "1h"}}
PLUGINS["deviceshare"] = {"arguments": {"deviceshare.VGPUEnable": True}}
PLUGINS["fragmentation"] = {}
POLICY = read_policy(b.conf("enqueue, allocate, preempt, reclaim, backfill", **PLUGINS))
HOME = {"nodeSelector": {"kubernetes.io/hostname": "home"}, "tolerations": [{"operator": "Exists"}]}
HEALTHY = (
    b.node("home", gpu=8, taints=[b.taint("home")]),
    b.queue("healthy", guarantee={"gpu": 2}),
    b.job("healthy", b.task("w", 2, spec=HOME, gpu=1), queue="healthy"),
)
LARGEST_ROW = 100_000


class OneObjectBent(SimulatedCluster):
    """Its watch shows one object as `bend` leaves it, through the JSON that a real one sends."""

    def __init__(self, specimen, bend):
        super().__init__(b.NOW)
        self._which, self._record = (kind_of(specimen), key_of(specimen)), None
        self.restore([*SPECIMENS, *HEALTHY])
        self._record = read(self._which[0], as_json(bend(specimen)))

    def record(self, kind, key):
        is_bent = self._record and (kind, key) == self._which
        return self._record if is_bent else super().record(kind, key)

    def _tell(self, change):
        """The bent object never changes, as if every write to it were lost."""
        if not (isinstance(change, Put) and change.record is self._record):
            super()._tell(change)


def check(index, path, value, *, recorded):
    cluster = OneObjectBent(SPECIMENS[index], lambda document: bent(document, path, value))
    simulation = Simulation(cluster, POLICY)
    simulation.settle()
    cluster.advance(b.NOW + 700)
    report = simulation.settle()
    assert dig(cluster.get(Kind.JOB, "default/healthy"), "status", "running") == 2
    assert not any("cannot be handled" in str(each) for each in report.jobs.values())
    shown = [
        (each.cause, each.min_resources, each.roles) for each in report.groups.values() if each
    ]
    shown += [each.figures for each in report.queues.values()]
    assert max(len(msgspec.json.encode(each)) for each in shown) < LARGEST_ROW
    pickle.loads(simulation.scheduler.snapshot())
    if recorded:
        Recorder(cluster, "demo").record(report)


def test_the_specimens_are_valid_and_of_every_watched_kind():
    assert {kind_of(each) for each in SPECIMENS} == set(WATCHED)
    assert [read(kind_of(each), as_json(each)).problem for each in SPECIMENS] == [""] * len(
        SPECIMENS
    )
    report = Simulation(OneObjectBent(SPECIMENS[-1], dict), POLICY).settle()
    assert [each.reason for each in report.jobs.values() if each and each.reason] == []
    assert "Invalid" not in [each.state for each in report.workflows.values()]


@pytest.mark.parametrize("way", BENDS)
@given(st.integers(0, 2**32))
def test_a_bent_field_stops_no_other_object(db, way, seed):
    dice = random.Random(seed)
    check(*dice.choice(FIELDS), dice.choice(BENDS[way]), recorded=True)


@pytest.mark.slow
@pytest.mark.parametrize("way", BENDS)
def test_nor_does_any_field_at_all(way):
    for number, field in enumerate(FIELDS):
        check(*field, BENDS[way][number % len(BENDS[way])], recorded=False)
