import pytest

from scheduler_core.simulation.cluster import SimulatedCluster
from vcweb.engine.lease import Lease


class Election:
    def __init__(self):
        self.now, self.store = 0, SimulatedCluster()
        self.a, self.b = (Lease(self.store, "kube-system", name, lambda: self.now) for name in "ab")

    def after(self, seconds, *candidates):
        self.now += seconds
        for candidate in candidates:
            candidate.hold()
        return [lease.epoch for lease in (self.a, self.b)]


@pytest.fixture
def election():
    election = Election()
    election.after(0, election.a, election.b)
    return election


def test_a_holder_that_renews_keeps_it(election):
    assert [election.after(2, election.a, election.b) for _ in range(20)] == [[1, None]] * 20


def test_a_silent_holder_stops_writing_before_another_may_start(election):
    assert election.after(10, election.b) == [None, None]
    assert election.after(4, election.b) == [None, None]
    assert election.after(1, election.b, election.a) == [None, 1]


def test_a_standby_waits_for_the_holders_duration_and_not_for_its_own(settings):
    election = Election()
    settings.LEASE_SECONDS = 6
    brief = Lease(election.store, "kube-system", "brief", lambda: election.now)
    election.after(0, brief, election.b)
    assert (election.after(3, election.b), brief.epoch) == ([None, None], 1)
    assert (election.after(1, election.b), brief.epoch) == ([None, None], None)
    assert election.after(2, election.b) == [None, 1]
    election.after(0, brief)
    assert (election.after(9, brief), brief.epoch) == ([None, 1], None)


def test_a_release_hands_over_at_once(election):
    election.a.release()
    assert election.after(0, election.b) == [None, 1]


def test_a_holder_that_was_paused_starts_a_new_tenure_even_if_no_one_took_over(election):
    assert election.after(60, election.a) == [2, None]
