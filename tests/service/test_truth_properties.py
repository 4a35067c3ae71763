"""On seeded clusters, the pages' parts add up, and their forecasts come true."""

from random import Random

import pytest
from django.contrib.auth.models import User
from django.db import transaction
from hypothesis import HealthCheck, event, given, settings
from hypothesis import strategies as st

from scheduler_core.objects.quantity import GPU
from tests.service.conftest import Site
from tests.support.builders import conf, gang, node, pod, queue
from tests.support.eviction import RECLAIM, RECLAIM_BY_CAPACITY
from vcweb.answers import holders, previews
from vcweb.answers.nodes import occupancy
from vcweb.dashboard.meters import idle_meter, usage_meters
from vcweb.mirror.models import ClusterStatus, Node, Queue
from vcweb.queues.access import Access

pytestmark = pytest.mark.django_db


def on_seeded_clusters(*confs):
    """Each example gets an empty database. The test returns whether it had anything to check."""

    def decorate(test):
        def run(settings_of_django):
            settings_of_django.PREVIEWS_A_MINUTE = 10**6
            exercised = []

            @settings(
                max_examples=max(settings.default.max_examples // 4, 15),
                suppress_health_check=list(HealthCheck),
            )
            @given(st.integers(0, 2**32))
            def holds(seed):
                with transaction.atomic():
                    random = Random(seed)
                    exercised.append(test(crowded(random, random.choice(confs)), random))
                    event(f"exercised: {bool(exercised[-1])}")
                    transaction.set_rollback(True)

            holds()
            assert any(exercised)

        return lambda settings: run(settings)

    return decorate


def crowded(random, configuration):
    def maybe(chance, **fields):
        return fields if random.random() < chance else {}

    machines = [
        node(f"n{i}", gpu=random.choice([4, 8]), cpu=32) for i in range(random.randint(2, 4))
    ]
    machines += [node("down", gpu=8, ready=False)] * random.randint(0, 1)
    queues = [
        queue(
            name,
            weight=random.randint(1, 3),
            **maybe(0.4, parent="org"),
            **maybe(0.2, capability={"gpu": random.randint(6, 12)}),
            **maybe(0.6, deserved={"gpu": random.randint(2, 6)}),
            **maybe(0.15, guarantee={"gpu": 1}),
        )
        for name in "abc"
    ]
    foreign = [pod("theirs", on="n0", gpu=1, spec={"schedulerName": "x"})] * random.randint(0, 1)
    site = Site(machines, queue("org"), queues, foreign, conf=configuration)
    for number in range(random.randint(3, 7)):
        site.add(some_gang(random, f"g{number}", random.choice("aab")))
    return site.wait(1)


def some_gang(random, name, in_queue):
    pods, wants = (
        random.randint(1, 4),
        {"gpu": random.choice([1, 2, 4]), "cpu": random.choice([1, 12])},
    )
    return gang(name, pods, minimum=random.randint(1, pods), queue=in_queue, **wants)


def total(rows):
    return pytest.approx(sum(each.allocated for each in rows))


@on_seeded_clusters(conf(), RECLAIM, RECLAIM_BY_CAPACITY)
def test_parts_add_up_to_their_totals(site, random):
    member, status = User.objects.create_user("member"), ClusterStatus.objects.get()
    member.roles.create(kind="member", queue="a")
    gpus = sum(each.allocatable[GPU] for each in Node.objects.all())
    used = sum(each.used.get(GPU, 0) for each in Node.objects.all())
    assert sum(each.number for each in usage_meters(status, [GPU])[0].segments) == gpus
    whole, parts = idle_meter(status, GPU)
    assert whole == sum(part.number for part, _ in parts) == gpus - used
    for access in (Access(member), Access(User(is_superuser=True))):
        assert total(holders.holders_in(access, None, GPU, 2, but="")) == used
        for row in Queue.objects.all():
            found = holders.holdings(access, row, status, GPU, 2)
            assert found.allocated == total(found.by_owner)
            assert found.allocated == total(found.by_group)
        for machine in Node.objects.all():
            there = occupancy(access, machine)
            named = [there.other_schedulers, *(each.amounts for each in there.placed if each.queue)]
            assert sum(each.get(GPU, 0) for each in named) == machine.used.get(GPU, 0)
    return used


@on_seeded_clusters(RECLAIM, RECLAIM_BY_CAPACITY)
def test_a_job_that_reclaim_takes_was_shown_as_at_risk(site, random):
    taken = set()
    for number in range(3):
        at_risk = set(holders.groups_at_risk("root").values_list("key", flat=True))
        running = {key for key, group in site.report.groups.items() if group and group.placed}
        known = set(site.report.evictions)
        site.add(some_gang(random, f"new{number}", random.choice("bcc"))).wait(1)
        victims = {e.group for key, e in site.report.evictions.items() if key not in known}
        assert victims & running <= at_risk
        taken |= victims
    return taken


@on_seeded_clusters(conf(), RECLAIM, RECLAIM_BY_CAPACITY)
def test_would_it_start_agrees_with_submitting_that_job(site, random):
    pods, gpus, name = random.randint(1, 3), random.choice([1, 2, 4, 16]), random.choice("abc")
    size = previews.Size(name, pods, {GPU: str(gpus), "cpu": "1"}, {}, "", "")
    with site.serving():
        answer = previews.fit(Access(User(is_superuser=True)), size)
    group = site.add(gang("new", pods, queue=name, gpu=gpus, cpu=1)).group("new")
    assert (answer.answer == "yes") == bool(group.placed)
    if not group.placed:
        assert answer.why.code == group.cause.code
    return answer.answer == "later"
