"""Rate limits, logs, and the settings that have a syntax."""

import json
import logging
import time

import pytest

from scheduler_core.errors import InputError
from vcweb.config import environment, logs


def attempt(client, password, path="/login/", address="192.0.2.1"):
    form = {"username": "admin", "password": password}
    return client.post(path, form, REMOTE_ADDR=address).status_code


@pytest.mark.parametrize("path", ["/login/", "/admin/login/"])
def test_five_wrong_passwords_stop_that_address_for_a_while(client, admin_user, monkeypatch, path):
    assert [attempt(client, "wrong", path) for _ in range(5)] == [200] * 5
    assert attempt(client, "password", path) == 429
    assert attempt(client, "password", path, "192.0.2.2") == 302
    later = time.time() + 301
    monkeypatch.setattr(time, "time", lambda: later)
    assert attempt(client, "password", path) == 302


def test_guesses_from_many_addresses_are_limited_too(client, admin_user):
    replies = [attempt(client, "wrong", address=f"192.0.2.{i}") for i in range(51)]
    assert replies == [200] * 50 + [429]


def test_signing_in_often_is_no_offence(client, admin_user):
    assert {attempt(client, "password") for _ in range(10)} == {302}


def test_previews_are_limited_for_each_person(api, settings):
    settings.PREVIEWS_A_MINUTE = 2
    replies = [api.post("/api/v1/queues/ml/preview/", {}, format="json") for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert replies[-1].headers["Retry-After"] == "60"


@pytest.mark.parametrize("formatter", [logs.Plain(), logs.Json()])
@pytest.mark.parametrize(
    "text",
    [
        "vcw_SECRET-x",
        "Bearer SECRET.1234",
        "eyJa.SECRET.b",
        "redis://:SECRET@host",
        "x://u:a/SECRET@h",
    ],
)
def test_no_log_line_holds_a_secret(formatter, text):
    record = logging.makeLogRecord({"msg": "%s", "args": (text,), "levelname": "ERROR"})
    record.exc_info = ValueError, ValueError(text), None
    assert "SECRET" not in formatter.format(record)


def test_a_json_log_line_is_one_line():
    line = logs.Json().format(logging.makeLogRecord({"msg": "a\nb", "levelname": "INFO"}))
    assert ("\n" in line, json.loads(line)["message"]) == (False, "a\nb")


def test_roles_are_read_as_people_write_them():
    text = " ML Team = Member : ml ;\ncn=sre,dc=lab=operator;\n"
    assert environment.oidc_roles(text) == [
        ("ML Team", "member", "ml"),
        ("cn=sre,dc=lab", "operator", ""),
    ]


@pytest.mark.parametrize("text", ["ml", "ml=member", "ml=admin", "a=operator, b=member:ml"])
def test_roles_that_are_unclear_are_refused(text):
    with pytest.raises(InputError, match="semicolons"):
        environment.oidc_roles(text)
