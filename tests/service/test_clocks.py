"""A clock that jumps is not believed, and history outlives it."""

from types import SimpleNamespace

import pytest
from django.db.models import Sum
from msgspec.structs import replace

from scheduler_core.objects.quantity import GPU
from scheduler_core.reporting.report import Alert
from tests.service.conftest import Site
from tests.support.builders import HOUR, NOW, gang, node
from vcweb.engine import clock as clock_module
from vcweb.engine.clock import BELIEVED_AFTER_S, Clock
from vcweb.mirror import upkeep
from vcweb.mirror.history import Change, Outage, Sample, Usage
from vcweb.mirror.models import ClusterStatus
from vcweb.mirror.recorder import Recorder

DAY = 24 * HOUR
JUMPS = pytest.mark.parametrize("jump", [500 * DAY, -500 * DAY])


@pytest.fixture
def read_clock(monkeypatch):
    """So many seconds after NOW, with our clock and the cluster's each so far off."""
    clock = Clock()

    def read(elapsed, ours=0, theirs=0):
        clocks = SimpleNamespace(time=lambda: NOW + elapsed + ours, monotonic=lambda: elapsed)
        monkeypatch.setattr(clock_module, "time", clocks)
        return clock.now(None if theirs is None else NOW + elapsed + theirs) - NOW, clock.fault

    return read


@JUMPS
@pytest.mark.parametrize("whose", ["ours", "theirs"])
def test_of_two_clocks_the_one_that_has_not_jumped_is_followed(read_clock, caplog, whose, jump):
    assert read_clock(0) == (0, "")
    for elapsed in (10, 10 + DAY):
        now, fault = read_clock(elapsed, **{whose: jump})
        assert (now, "500 d" in fault) == (elapsed, True)
    assert (read_clock(2 * DAY), len(caplog.records)) == ((2 * DAY, ""), 1)


@JUMPS
def test_a_process_that_starts_with_a_wrong_clock_follows_the_clusters(read_clock, jump):
    assert read_clock(0, ours=jump)[0] == 0


@JUMPS
@pytest.mark.parametrize("has_a_clock", [True, False])
def test_when_every_clock_jumps_they_are_believed_only_if_that_lasts(read_clock, jump, has_a_clock):
    right, jumped = (0, 0 if has_a_clock else None), (jump, jump if has_a_clock else None)
    read_clock(0, *right)
    assert read_clock(10, *jumped)[0] == 10
    assert read_clock(20, *right) == (20, "")
    assert read_clock(30, *jumped)[0] == 30
    assert read_clock(30 + BELIEVED_AFTER_S, *jumped) == (30 + BELIEVED_AFTER_S + jump, "")


def gpu_hours():
    upkeep.roll_up()
    upkeep.prune()
    sums = Usage.objects.filter(resource=GPU).aggregate(hours=Sum("within") + Sum("borrowed"))
    return round(sums["hours"])


@pytest.fixture
def site(db):
    """Eight GPUs have been in use for two days, and one edit is on record."""
    site = Site(node("n1", gpu=8), gang("g", gpu=8)).wait(2 * DAY)
    Change.objects.create(at=ClusterStatus.objects.get().as_of, queue="q", source="api")
    assert gpu_hours() == 8 * 48
    return site


def report_at(site, jump, **fields):
    report = replace(site.report, as_of=site.cluster.now + jump, **fields)
    Recorder(site.cluster, "demo").record(report)


@pytest.mark.parametrize("jump", [500 * DAY, 20 * HOUR])
def test_nothing_is_counted_or_pruned_on_a_clock_that_the_other_and_the_last_mark_contradict(
    site, jump
):
    report_at(site, jump, alerts={Alert.CLOCK_WRONG: "They disagree."})
    assert (gpu_hours(), Change.objects.count()) == (8 * 48, 1)
    site.wait(HOUR)
    assert (gpu_hours(), ClusterStatus.objects.get().alerts) == (8 * 49, {})
    assert not Sample.objects.filter(at__gt=site.cluster.now).exists()
    assert not Outage.objects.filter(end__gt=site.cluster.now).exists()


def test_hours_that_a_believed_jump_made_up_are_dropped_once_the_clock_is_right(site):
    report_at(site, 20 * DAY)
    assert gpu_hours() > 8 * 24 * 20
    site.wait(HOUR / 2)
    assert gpu_hours() == 8 * 48.5


def test_a_jump_of_500_days_that_every_clock_makes_invents_no_hours_and_prunes_nothing(
    site, caplog
):
    for later in (0, HOUR):
        report_at(site, 500 * DAY + later)
        assert (gpu_hours(), Change.objects.count()) == (8 * (48 + later / HOUR), 1)
    assert "500 d past the last report" in caplog.text
    site.wait(2 * HOUR)
    assert (gpu_hours(), Change.objects.count()) == (8 * 50, 1)


def test_a_clock_that_goes_back_into_a_real_outage_drops_no_usage(site):
    site.wait(4 * DAY)
    outage_ended = site.cluster.now
    site.wait(2 * DAY)
    Outage.objects.filter(start__gte=outage_ended - 1).delete()
    assert gpu_hours() == 8 * 24 * 8
    report_at(site, -3 * DAY)
    assert gpu_hours() == 8 * 24 * 8


def test_a_clock_that_goes_back_counts_nothing_twice_and_says_so(site):
    samples = Sample.objects.count()
    report_at(site, -500 * DAY)
    assert "behind the usage" in ClusterStatus.objects.get().alerts[Alert.CLOCK_WRONG]
    assert (gpu_hours(), Sample.objects.count(), Change.objects.count()) == (8 * 48, samples, 1)
    site.wait(HOUR)
    assert (gpu_hours(), ClusterStatus.objects.get().alerts) == (8 * 49, {})
    assert not Outage.objects.filter(start__lt=NOW).exists()
