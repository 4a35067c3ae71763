from contextlib import contextmanager

import pytest
from django.core.cache import cache
from rest_framework.test import APIClient

from tests.support.builders import gang, nodes, queue
from tests.support.world import World
from vcweb.accounts.credentials import issue_token
from vcweb.cluster import connected
from vcweb.engine.snapshots import Snapshot, snapshots_from
from vcweb.mirror.recorder import Recorder


class Site(World):
    """A world whose reports reach the mirror each time that it settles."""

    def settle(self):
        super().settle()
        Recorder(self.cluster, "demo").record(self.report)
        return self

    @contextmanager
    def serving(self):
        def snapshot():
            return Snapshot(self.simulation.scheduler.snapshot(), self.cluster.now)

        with connected(self.cluster), snapshots_from(snapshot):
            yield self


@pytest.fixture(autouse=True)
def _fresh_limits():
    cache.clear()


@pytest.fixture
def site(db):
    site = Site(
        nodes(2, gpu=8),
        [queue("ml", weight=3, capability={"cpu": 8, "gpu": 4}), queue("spare")],
        gang("train", 6, minimum=2, queue="ml", cpu=1, gpu=1, age=60),
        gang("big", 2, queue="ml", gpu=2),
    )
    with site.serving():
        yield site


def client_of(user):
    return APIClient(headers={"Authorization": f"Bearer {issue_token(user)}"})


@pytest.fixture
def api(site, admin_user):
    return client_of(admin_user)


@pytest.fixture
def viewer(django_user_model):
    return django_user_model.objects.create_user("viewer", is_staff=True)
