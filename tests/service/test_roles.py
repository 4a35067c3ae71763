"""Every route, as an outsider, a viewer, a member, a manager and an operator."""

import json
import re
from importlib.metadata import version

import pytest
from django.core.management import call_command
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.quantity import GPU
from tests.service.conftest import client_of
from tests.service.people import ROLES, person, two_teams
from tests.support.html import form_data
from vcweb.accounts.credentials import issue_token, stored_token
from vcweb.accounts.models import Role
from vcweb.answers.waiting import timeline
from vcweb.mirror.history import Change, Replay
from vcweb.queues import service
from vcweb.queues.access import Access

DAYS = f"?resource={GPU}&since=2027-01-01&until=2027-02-01"
EVERYONE = [
    *("/", "/capacity/", "/nodes/", "/jobs/", "/pod-groups/", "/changes/", "/tokens/", "/metrics"),
    *("/nodes/n1/", "/api/v1/nodes/n1/holders/", "/password/", "/queues/org/", "/?mine=1"),
    *("/search/?q=e&kind=pod_groups", "/search/?q=e&kind=gone", "/queues/theirs/?all=1"),
    *("/queues/ours/", "/queues/theirs/", "/queues/root/", "/search/?q=e", f"/usage/{DAYS}"),
    *(
        "/fit/?queue=theirs&pods=2&gpus=1",
        f"/assets/plotly-{version('plotly')}.js",
        "/api/schema/",
        "/api/docs/",
    ),
    *(
        f"/api/v1/{path}/"
        for path in ("queues", "queues/theirs", "nodes", "nodes/n1", "cluster", "jobs")
    ),
    *(
        f"/api/v1/{path}/"
        for path in ("pod-groups", "evictions", "changes", "reservations", "tokens")
    ),
    *(f"/api/v1/queues/{path}/" for path in ("root/holders", "theirs/holders", "theirs/history")),
    *(f"/api/v1/{path}/{DAYS}" for path in ("usage", "usage/csv", "waits")),
    *(
        "/api/v1/search/?q=e",
        "/api/v1/fragmentation/",
        "/api/v1/map/",
        "/nodes/?map=queue",
        "/workflows/",
        "/api/v1/workflows/",
        "/api/v1/fit/?queue=theirs&pods=2&gpus=1",
        "/api/v1/changes/{change}/",
    ),
]
MEMBERS = [
    *("/jobs/default/next/", "/pod-groups/default/mine/", "/api/v1/jobs/default/next/"),
    *("/api/v1/jobs/default/next/explanation/", "/api/v1/pod-groups/default/mine/"),
    *(f"/api/v1/pod-groups/default/mine/{answer}/" for answer in ("explanation", "timeline")),
    *(f"{root}/workflows/CronJob/default/yearly/" for root in ("", "/api/v1")),
]
_THEIR_NAMES = {"next": "secret-job", "mine": "secret-loan", "yearly": "secret-yearly"}
THEIRS = [re.sub("|".join(_THEIR_NAMES), lambda m: _THEIR_NAMES[m[0]], each) for each in MEMBERS]
EVERYONES_WRITES = [
    *(
        ("post", "/api/v1/queues/theirs/preview/"),
        ("post", "/tokens/"),
        ("post", "/api/v1/tokens/"),
    ),
    *(("post", "/tokens/{token}/revoke/"), ("delete", "/api/v1/tokens/{token}/")),
]
QUEUE_WRITES = [
    *((method, "/api/v1/queues/{queue}/") for method in ("put", "patch", "delete")),
    *(("post", f"/api/v1/queues/{{queue}}/{verb}/") for verb in ("open", "close")),
    *(("post", f"/queues/{{queue}}/{verb}/") for verb in ("edit", "open", "close", "delete")),
    *(("post", f"/admin/mirror/queue/{{queue}}/{verb}/") for verb in ("change", "delete")),
    *(("post", f"{root}/changes/{{change}}/revert/") for root in ("", "/api/v1")),
]
OPERATORS = [
    *(("get", "/replays/"), ("post", "/replays/"), ("get", "/replays/1/")),
    *(("post", "/replays/1/delete/"), ("get", "/api/v1/replays/"), ("post", "/api/v1/replays/")),
    *(("get", "/api/v1/replays/1/"), ("delete", "/api/v1/replays/1/")),
]
JOB_ACTIONS = [
    f"{root}/{subject}/{verb}/"
    for root in ("", "/api/v1")
    for subject in ("jobs/default/next", "pod-groups/default/mine")
    for verb in ("hold", "release", "priority", "cancel")
]
CREATES = ["/new-queue/", "/admin/mirror/queue/add/"]


@pytest.fixture
def site(db):
    with two_teams().serving() as site:
        yield site


@pytest.fixture
def ask(site, django_user_model, admin_user):
    """Asks as one role, about one queue that has just been edited."""
    people = {role: person(django_user_model, role) for role in ROLES}

    def send(role, method, url, queue="idle"):
        client, user = Client(), people.get(role, admin_user)
        if role != "outsider":
            client.force_login(user)
        if "{change}" in url:
            service.update_queue(admin_user, queue, {"weight": Change.objects.count() + 2})
        change, token = Change.objects.first(), stored_token(issue_token(user))
        url = url.format(queue=queue, change=change and change.pk, token=token.pk)
        if method != "get" and "/api/" in url:
            body = {"parent": "org"} if method == "put" and queue == "idle" else {}
            return getattr(client, method)(url, json.dumps(body), "application/json")
        return getattr(client, method)(url)

    return send


def turned_away(reply):
    return reply.status_code == 401 or "/login/" in reply.get("Location", "")


def routes(patterns, prefix=""):
    for each in patterns:
        route = prefix + re.sub(r"^\^", "", str(each.pattern))
        yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


@pytest.mark.parametrize(("method", "url"), OPERATORS)
def test_only_operators_have_to_do_with_replays(ask, method, url):
    assert ask("operator", "post", "/api/v1/replays/").status_code == 202
    Replay.objects.update(id=1, error="It is over.")
    assert turned_away(ask("outsider", method, url))
    assert {ask(role, method, url).status_code for role in ("viewer", "member", "manager")} == {403}
    assert ask("operator", method, url).status_code < 400


def test_the_tables_here_cover_every_route():
    urls = [
        *EVERYONE,
        *MEMBERS,
        *CREATES,
        *JOB_ACTIONS,
        *(url for _, url in EVERYONES_WRITES + QUEUE_WRITES + OPERATORS),
    ]
    paths = (url.format(queue="q", change=1, token=1).partition("?")[0] for url in urls)
    left = set(routes(get_resolver().url_patterns)) - {
        resolve(path).route.removeprefix("^") for path in paths
    }
    open_to_all = {"healthz", "readyz", "login/", "logout/", "api/v1/"}
    assert {route for route in left if not route.startswith("admin/")} == open_to_all


def test_each_role_reads_what_it_may_and_never_learns_another_teams_names(ask):
    sees = {"viewer": EVERYONE, "member": EVERYONE + MEMBERS, "manager": EVERYONE + MEMBERS}
    for url in EVERYONE + MEMBERS + THEIRS:
        assert turned_away(ask("outsider", "get", url)), url
        assert ask("operator", "get", url).status_code == 200, url
        for role, urls in sees.items():
            reply = ask(role, "get", url)
            assert reply.status_code == (200 if url in urls else 404), (role, url)
            assert b"secret-" not in reply.getvalue(), (role, url)


@pytest.mark.parametrize("url", ["/", "/capacity/", "/jobs/default/next/", "/api/v1/search/?q=e"])
def test_an_operator_does_see_those_names(ask, url):
    assert ("secret-" in ask("operator", "get", url).text) == (url != "/jobs/default/next/")


@pytest.mark.parametrize(("method", "url"), EVERYONES_WRITES)
def test_anyone_who_signs_in_may_preview_and_keep_their_own_tokens(ask, method, url):
    assert turned_away(ask("outsider", method, url))
    assert [ask(role, method, url).status_code < 400 for role in ROLES] == [True] * 4


@pytest.mark.parametrize(("method", "url"), QUEUE_WRITES)
def test_a_manager_writes_only_below_its_queue_and_an_operator_anywhere(ask, method, url):
    assert turned_away(ask("outsider", method, url))
    refused = [("viewer", "idle"), ("member", "ours"), ("manager", "org"), ("manager", "theirs")]
    assert [ask(role, method, url, queue).status_code for role, queue in refused] == [403] * 4
    assert ask("manager", method, url).status_code < 400
    assert ask("operator", method, url, "theirs").status_code in (200, 204, 302, 409)


@pytest.mark.parametrize("url", JOB_ACTIONS)
def test_a_manager_acts_only_on_the_jobs_below_its_queue(ask, url):
    theirs = re.sub("|".join(_THEIR_NAMES), lambda found: _THEIR_NAMES[found[0]], url)
    assert turned_away(ask("outsider", "post", url))
    refused = [("viewer", url), ("member", url), ("manager", theirs)]
    assert [ask(role, "post", each).status_code for role, each in refused] == [404, 403, 404]
    assert ask("manager", "post", url).status_code in (200, 204, 302, 400, 409)


@pytest.mark.parametrize("url", CREATES)
def test_only_managers_and_operators_get_the_form_for_a_new_queue(ask, url):
    assert turned_away(ask("outsider", "get", url))
    assert [ask(role, "get", url).status_code for role in ROLES] == [403, 403, 200, 200]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"parent": "org", "weight": 5, "guarantee": {"cpu": 4}}, 201),
        ({"parent": "org", "guarantee": {"cpu": 5}}, 400),
        ({"parent": "org", "guarantee": {GPU: 1}}, 403),
        ({"parent": "org", "priority": 1}, 403),
        ({"parent": "org", "reclaimable": False}, 403),
        ({}, 403),
    ],
)
def test_a_manager_can_divide_its_queue_and_not_enlarge_it(site, django_user_model, body, status):
    api = client_of(person(django_user_model, "manager"))
    assert api.post("/api/v1/queues/", {"name": "new"} | body, format="json").status_code == status


def test_a_manager_may_lower_and_not_raise_what_its_queue_does_not_cover(site, django_user_model):
    site.patch(Kind.QUEUE, "idle", spec={"guarantee": {"resource": {GPU: "2"}}})
    api = client_of(person(django_user_model, "manager"))
    edits = ({"guarantee": {GPU: gpus}} for gpus in (3, 1))
    replies = (api.patch("/api/v1/queues/idle/", edit, format="json") for edit in edits)
    assert [reply.status_code for reply in replies] == [403, 200]


def test_the_forms_preview_refuses_what_saving_would(site, client, django_user_model):
    client.force_login(person(django_user_model, "manager"))
    form = form_data(client.get("/queues/idle/edit/")) | {"priority": 5, "_preview": ""}
    assert "Only an operator may change priority" in client.post("/queues/idle/edit/", form).text


def test_a_job_without_a_group_is_not_given_hidden_jobs_evictions(site, django_user_model):
    assert timeline(Access(person(django_user_model, "member")), "") == []


def test_a_parents_usage_is_that_of_the_queues_below_it(site, admin_user):
    rows = client_of(admin_user).get(f"/api/v1/usage/{DAYS}&queue=org").json()["results"]
    assert {row["queue"] for row in rows} == {"ours"}


def test_a_manager_moves_no_queue_in_or_out_of_its_own(site, django_user_model):
    api = client_of(person(django_user_model, "manager"))
    moves = {"idle": None, "theirs": "org"}
    replies = (
        api.patch(f"/api/v1/queues/{q}/", {"parent": to}, format="json") for q, to in moves.items()
    )
    assert [reply.status_code for reply in replies] == [403, 403]


def test_a_preview_counts_other_teams_jobs_and_does_not_name_them(site, django_user_model):
    api = client_of(person(django_user_model, "member"))
    reply = api.post("/api/v1/queues/theirs/preview/", {"capability": {GPU: 0}}, format="json")
    assert (reply.json()["hidden"]["would_stall"], "secret" in reply.text) == (1, False)


def test_a_hidden_name_cannot_be_guessed_by_filtering(site, django_user_model):
    api = client_of(person(django_user_model, "member"))
    queries = ("", "?search=secret", "?group=default/secret-loan")
    assert [api.get(f"/api/v1/evictions/{query}").json()["count"] for query in queries] == [1, 0, 0]


def test_a_token_is_shown_once_and_only_its_owner_revokes_it(api, viewer):
    made = api.post("/api/v1/tokens/", {"name": "ci"}, format="json").json()
    listed, url = api.get("/api/v1/tokens/"), f"/api/v1/tokens/{made['id']}/"
    assert (listed.json()["results"][0]["name"], made["token"] in listed.text) == ("ci", False)

    def works():
        headers = {"Authorization": f"Bearer {made['token']}"}
        return Client().get("/api/v1/nodes/", headers=headers).status_code == 200

    assert (client_of(viewer).delete(url).status_code, works()) == (404, True)
    assert (api.delete(url).status_code, works()) == (204, False)


def test_people_from_before_there_were_roles_still_see_every_job(transactional_db, viewer):
    call_command("migrate", "accounts", "0001", verbosity=0)
    call_command("migrate", "accounts", verbosity=0)
    assert list(Role.objects.values_list("user", "kind", "queue")) == [
        (viewer.pk, "member", "root")
    ]
