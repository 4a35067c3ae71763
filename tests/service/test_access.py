"""Everything but the health checks needs a sign-in, and Django's own permissions grant nothing."""

import pytest
from django.contrib.auth import authenticate
from django.contrib.auth.models import Permission
from django.core.management import call_command
from rest_framework.test import APIClient

from tests.service.conftest import client_of
from vcweb.accounts.credentials import create_first_user, issue_token
from vcweb.accounts.models import ApiToken
from vcweb.mirror.models import ClusterStatus

PAGES = [
    "/",
    "/jobs/",
    "/capacity/",
    "/queues/ml/",
    "/pod-groups/",
    "/nodes/",
]
READS = [
    f"/api/v1/{p}/"
    for p in ("queues", "jobs", "queues/ml", "pod-groups", "nodes", "nodes/n1", "cluster")
]
WRITES = [
    *((method, "/api/v1/queues/spare/") for method in ("put", "patch", "delete")),
    *(("post", f"/api/v1/queues/{path}") for path in ("", "spare/open/", "spare/close/")),
    *(("post", f"/queues/spare/{verb}/") for verb in ("edit", "open", "close", "delete")),
    *(("post", f"/admin/mirror/queue/{path}/") for path in ("add", "spare/change", "spare/delete")),
    ("post", "/new-queue/"),
]


@pytest.mark.parametrize("url", [*PAGES, "/api/docs/", "/admin/"])
def test_a_page_sends_outsiders_to_sign_in_and_lets_a_viewer_look(client, site, viewer, url):
    assert "/login/" in client.get(url).url
    client.force_login(viewer)
    assert client.get(url).status_code == 200


@pytest.mark.parametrize("url", [*READS, "/api/schema/"])
def test_the_api_takes_a_token_or_a_sign_in_and_nothing_else(client, site, viewer, url):
    wrong = APIClient(headers={"Authorization": "Bearer vcw_wrong"})
    assert [c.get(url).status_code for c in (client, wrong, client_of(viewer))] == [401, 401, 200]
    client.force_login(viewer)
    assert client.get(url).status_code == 200


@pytest.mark.parametrize(("method", "url"), WRITES)
def test_a_viewer_writes_nothing_whatever_djangos_permissions_say(
    client, site, viewer, method, url
):
    before = site.cluster.dump()
    assert getattr(client, method)(url).status_code in (302, 401)
    viewer.user_permissions.set(Permission.objects.all())
    client.force_login(viewer)
    assert getattr(client, method)(url).status_code == 403
    assert site.cluster.dump() == before


def test_a_browsers_sign_in_cannot_write_without_its_csrf_token(site, admin_user):
    browser = APIClient(enforce_csrf_checks=True)
    browser.force_login(admin_user)
    assert browser.post("/api/v1/queues/spare/close/").status_code == 403


def test_a_token_is_stored_only_as_a_hash_and_dies_with_its_user(site, viewer):
    token, api = issue_token(viewer), client_of(viewer)
    assert token not in str(ApiToken.objects.values())
    viewer.is_active = False
    viewer.save()
    assert api.get("/api/v1/queues/").status_code == 401


def test_the_first_start_alone_creates_admin(db):
    assert authenticate(username="admin", password=create_first_user()).is_superuser
    assert create_first_user() is None


def test_ready_means_that_admin_exists_and_a_session_of_this_run_has_reported(client, site):
    assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
    create_first_user()
    assert client.get("/readyz").status_code == 200
    ClusterStatus.objects.update(from_this_run=False)
    assert client.get("/readyz").status_code == 503


def test_the_migrations_match_the_models(db, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes" in capsys.readouterr().out
