"""What the Capacity page and the API say about the running configuration."""

import pytest
import yaml

from scheduler_core.configuration import RECOMMENDED_CONFIGURATION
from tests.service.conftest import Site, client_of
from tests.support.builders import conf, gang, node
from tests.support.html import form_data
from vcweb.mirror.history import Replay
from vcweb.mirror.models import ClusterStatus

OFFER = "/replays/?configuration=recommended"


def test_volcanos_default_gets_advice_on_the_page_and_in_the_api(site, api, admin_client):
    spreads, holds_nothing = api.get("/api/v1/cluster/").json()["advice"]
    assert ("spread over" in spreads, "No nodes are held" in holds_nothing) == (True, True)
    page = admin_client.get("/capacity/").text
    assert (spreads in page, holds_nothing in page, OFFER in page) == (True, True, True)


def test_the_offer_leads_to_a_replay_under_the_recommended_configuration(site, admin_client):
    admin_client.post(OFFER, form_data(admin_client.get(OFFER)))
    asked = Replay.objects.get()
    assert yaml.safe_load(asked.configuration) == yaml.safe_load(RECOMMENDED_CONFIGURATION)
    assert asked.baseline == ClusterStatus.objects.get().configuration


def test_someone_who_may_not_replay_is_given_no_link(site, client, viewer):
    client.force_login(viewer)
    page = client.get("/capacity/").text
    assert ("An operator can replay" in page, OFFER in page) == (True, False)


def test_the_recommended_configuration_gets_none(admin_client):
    Site(node("n", gpu=8), conf=RECOMMENDED_CONFIGURATION)
    assert 'id="advice"' not in admin_client.get("/capacity/").text


def test_a_configuration_that_this_release_cannot_read_breaks_no_page(site, admin_client):
    ClusterStatus.objects.update(configuration="actions: from-a-later-release")
    assert admin_client.get("/capacity/").status_code == 200


@pytest.mark.parametrize(
    ("configuration", "said"),
    [
        (conf(arguments={"enqueue": {"cluster-can-grow": True}}), "The cluster can grow"),
        (conf(without=["overcommit", "proportion"]), "No plugin limits admission"),
        (conf(without=["overcommit"]), "only each queue's ceiling limits admission"),
    ],
)
def test_the_page_says_what_bounds_admission(admin_client, configuration, said):
    Site(node("n", gpu=8), conf=configuration)
    assert said in admin_client.get("/capacity/").text


def test_a_job_that_would_wake_an_autoscaler_would_start_later(admin_user):
    growing = conf(arguments={"enqueue": {"cluster-can-grow": True}})
    with Site(node("cpu"), gang("g", gpu=8), conf=growing).serving():
        api = client_of(admin_user)
        fit = api.get("/api/v1/fit/?queue=default&pods=2&gpus=8").json()
        assert (fit["answer"], fit["why"]["code"]) == ("later", "AwaitingNodes")
        (reservation,) = api.get("/api/v1/reservations/").json()["results"]
        assert reservation["flag"] == "Awaits nodes"
