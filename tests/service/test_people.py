"""Operators in the admin, roles, passwords and tokens."""

import pytest
from django.contrib.auth.models import User
from django.test import Client

from tests.support.html import form_data, text_of
from vcweb.accounts.models import ApiToken, Role

PASSWORD = "correct-horse-9"


def signed_in(name, kind=None):
    user, client = User.objects.create_user(name, password=PASSWORD), Client()
    if kind:
        user.roles.create(kind=kind)
    client.force_login(user)
    return client


@pytest.fixture
def operator(site):
    return signed_in("op", "operator")


def test_an_operator_gets_into_the_admin_for_queues_users_and_roles(operator):
    apps = operator.get("/admin/").context["app_list"]
    assert {model["name"] for app in apps for model in app["models"]} == {
        "Queues",
        "Users",
        "Roles",
    }
    typed = {"username": "new", "password1": PASSWORD, "password2": PASSWORD}
    operator.post("/admin/auth/user/add/", typed | {"usable_password": "true"})
    new = User.objects.get(username="new")
    operator.post("/admin/accounts/role/add/", {"user": new.pk, "kind": "member", "queue": "ml"})
    assert str(new.roles.get()) == "new: member ml"


def test_anyone_else_is_told_no_and_not_asked_to_sign_in_again(site):
    page = signed_in("viewer").get("/admin/", follow=True)
    assert (page.status_code, "Only operators may use the admin" in page.text) == (403, True)


def test_an_operator_makes_no_superuser(operator):
    own = User.objects.get(username="op")
    powers = {"is_superuser": "on", "is_staff": "on", "is_active": "on"}
    operator.post(f"/admin/auth/user/{own.pk}/change/", {"username": "op"} | powers)
    typed = {"username": "new", "password1": PASSWORD, "password2": PASSWORD}
    operator.post("/admin/auth/user/add/", typed | powers)
    assert User.objects.count() == 2
    assert not any(user.is_superuser or user.is_staff for user in User.objects.all())


def test_an_operator_edits_no_superuser_and_reaches_no_ones_tokens(operator, admin_user, viewer):
    edits = [f"/admin/auth/user/{admin_user.pk}/change/", "/admin/accounts/apitoken/"]
    edits += [f"/admin/auth/user/{viewer.pk}/{verb}/" for verb in ("password", "delete")]
    assert [operator.post(url, {"username": "x"}).status_code for url in edits] == [403] * 4


def test_a_role_on_a_misspelt_queue_is_refused(operator, viewer):
    typed = {"user": viewer.pk, "kind": "member", "queue": "sprae"}
    assert "Did you mean spare?" in operator.post("/admin/accounts/role/add/", typed).text


def test_a_role_that_has_outlived_its_queue_is_pointed_out(operator, viewer):
    for name in ("ml", "spare"):
        Role.objects.create(user=viewer, kind="member", queue=name)
    assert "does not exist" not in text_of(operator.get("/"))
    operator.post("/queues/spare/delete/")
    assert "1 role for a queue that does not exist" in text_of(operator.get("/"))
    listed = operator.get("/admin/accounts/role/?exists=no").context["cl"].result_list
    assert [role.queue for role in listed] == ["spare"]


def test_anyone_changes_their_own_password_and_stays_signed_in(site):
    client, new = signed_in("viewer"), "battery-staple-7"
    for old, is_changed in (("wrong", False), (PASSWORD, True)):
        client.post("/password/", {"old_password": old, "new_password1": new, "new_password2": new})
        assert User.objects.get(username="viewer").check_password(new) == is_changed
    assert client.get("/").status_code == 200


def test_reloading_after_creating_a_token_makes_no_second_one(operator):
    typed = form_data(operator.get("/tokens/")) | {"name": "ci"}
    made, again = (operator.post("/tokens/", typed, follow=True) for _ in "12")
    assert ("vcw_" in made.text, "vcw_" in again.text, ApiToken.objects.count()) == (True, False, 1)
    operator.post("/tokens/", form_data(made) | {"name": "ci"})
    assert ApiToken.objects.count() == 2
