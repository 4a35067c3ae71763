"""What PostgreSQL would refuse, and edits whose outcome is lost."""

import pytest
from django.db import OperationalError

from scheduler_core.errors import RefusedError, UnavailableError
from scheduler_core.objects.kinds import Kind
from tests.support.builders import gang, pod_group, queue
from vcweb.mirror.history import Change, Stint
from vcweb.mirror.models import PodGroup
from vcweb.queues import service


def log():
    return list(Change.objects.values_list("actor", "reason", "confirmed"))


def test_text_and_numbers_that_fit_no_column_stop_no_other_row(site):
    odd = pod_group("odd", 2**31 - 1, queue="\0" + "x" * 5000)
    site.add(odd, queue("nul", parent="a\0b"), gang("after", cpu=1))
    assert PodGroup.objects.get(name="after").placed == 1
    assert PodGroup.objects.get(name="odd").cause_code == "QueueInvalid"


@pytest.mark.parametrize("path", ["/queues/a%00b/", "/api/v1/jobs/a/%00/", "/api/v1/nodes/%00/"])
def test_a_nul_in_an_address_finds_nothing(admin_client, site, path):
    assert admin_client.get(path).status_code == 404


def test_a_moment_in_any_zone_can_be_asked_about(api):
    assert api.get("/api/v1/changes/?since=3000-01-01T00:00:00%2B18:50").json()["count"] == 0


def test_a_pod_that_outlives_its_group_stops_counting_when_it_goes(site):
    site.delete(Kind.POD_GROUP, "default/train")
    for pod in site.pods("train"):
        site.delete(Kind.POD, f"default/{pod['metadata']['name']}")
    running = sum(site.running.values())
    assert Stint.objects.filter(end=None).count() == running


@pytest.mark.parametrize(
    ("error", "lands", "expected"),
    [
        (UnavailableError("timed out"), True, [("admin", "why", True)]),
        (OperationalError("gone"), True, [("admin", "why", True)]),
        (UnavailableError("timed out"), False, [("admin", "why", False)]),
        (RefusedError("denied"), False, []),
    ],
)
def test_an_edit_is_on_record_whatever_becomes_of_its_reply(
    site, admin_user, monkeypatch, error, lands, expected
):
    def patch(*about, **options):
        monkeypatch.undo()
        if lands:
            site.cluster.patch(*about, **options)
        raise error

    monkeypatch.setattr(site.cluster, "patch", patch)
    with pytest.raises(type(error)):
        service.update_queue(admin_user, "ml", {"weight": 9}, reason="why")
    site.settle()
    assert log() == expected
