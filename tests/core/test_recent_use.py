"""`usage-half-life`: a queue that has used more than its share lately yields."""

import json

import pytest

from scheduler_core.configuration import read_policy
from scheduler_core.errors import InputError
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from scheduler_core.objects.recent_use import RECENT_USE_KEY
from tests.support.builders import HOUR, by_capacity, conf, gang, nodes, queue
from tests.support.world import World

DAY = {"arguments": {"usage-half-life": "24h"}}
REMEMBERING = conf(proportion=DAY)


def after_a_day_of_a(configuration=REMEMBERING, a=None, b=None):
    queues = queue("a", **a or {}), queue("b", **b or {})
    hog = gang("hog", 12, queue="a", gpu=1)
    return World(nodes(1, gpu=12), *queues, hog, conf=configuration).wait(24 * HOUR).finish("hog")


def contend(world):
    return world.add([gang(name, 12, minimum=1, queue=name, gpu=1) for name in "ab"]).running


def test_it_is_off_by_default():
    world = after_a_day_of_a(conf())
    assert contend(world) == {"a": 6, "b": 6}
    assert RECENT_USE_KEY not in world.cluster.get(Kind.QUEUE, "a")["metadata"]["annotations"]


def test_the_note_counts_whole_gpus_as_earlier_releases_read_it():
    notes = after_a_day_of_a().cluster.get(Kind.QUEUE, "a")["metadata"]["annotations"]
    assert 1 < json.loads(notes[RECENT_USE_KEY])["average"][GPU] <= 12


def test_each_share_held_lately_halves_a_queues_weight_and_the_steps_say_so():
    world = after_a_day_of_a().add([queue(f"idle{n}") for n in range(20)])
    assert contend(world) == {"a": 4, "b": 8}
    step = world.queue("a").steps[GPU]
    assert (step.held_lately, step.share_lately, step.weight_kept) == (6, 1, 0.5)


def test_it_is_forgotten_in_time():
    assert contend(after_a_day_of_a().wait(20 * 24 * HOUR)) == {"a": 6, "b": 6}


def test_it_survives_a_restart():
    kept, restarted = after_a_day_of_a(), after_a_day_of_a().restart()
    assert contend(restarted) == contend(kept) == {"a": 4, "b": 8}


def test_guarantees_and_capabilities_still_hold():
    assert contend(after_a_day_of_a(a={"guarantee": {"gpu": 5}})) == {"a": 5, "b": 7}
    assert contend(after_a_day_of_a(b={"capability": {"gpu": 2}})) == {"a": 10, "b": 2}


def test_under_capacity_deserved_stays_and_what_is_lent_goes_to_the_other():
    due = {"deserved": {"gpu": 3}}
    assert contend(after_a_day_of_a(by_capacity(capacity=DAY), due, due)) == {"a": 3, "b": 9}


def test_turning_it_off_takes_the_note_away():
    world = after_a_day_of_a()
    world.simulation.scheduler.configure(read_policy())
    notes = world.settle().cluster.get(Kind.QUEUE, "a")["metadata"]["annotations"]
    assert (notes, contend(world)) == ({}, {"a": 6, "b": 6})


def test_a_note_that_cannot_be_read_counts_as_none():
    spoilt = queue("a", notes={RECENT_USE_KEY: '{"average": {"nvidia.com/gpu": -1}}'})
    world = World(nodes(1, gpu=12), spoilt, queue("b"), conf=REMEMBERING)
    assert contend(world) == {"a": 6, "b": 6}


@pytest.mark.parametrize("given", ["5s", "7 days", 24])
def test_a_half_life_that_makes_no_sense_is_refused_by_name(given):
    with pytest.raises(InputError, match="usage-half-life"):
        read_policy(conf(proportion={"arguments": {"usage-half-life": given}}))
