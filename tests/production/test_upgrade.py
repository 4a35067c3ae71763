"""A data folder and a PostgreSQL database that a release wrote are whole under today's code."""

import json
import re
import sqlite3
from collections import Counter
from contextlib import closing
from functools import partial
from urllib.parse import urlencode

import pytest

from tests.support import released
from tests.support.builders import gang, node
from tests.support.processes import eventually, server, vcweb

pytestmark = pytest.mark.parametrize("version", released.versions())

CSRF = "a" * 32
# A migration adds rows to these, and to no other table that it finds.
CATALOGUES = {"django_migrations", "django_content_type", "auth_permission"}
NOT_EMPTY = {"auth_user", "accounts_role", "accounts_apitoken", "mirror_change", "mirror_usage"}
SQLITES_COLUMNS = """
SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
WHERE t.type = 'table' AND t.name != 'sqlite_sequence'
"""
POSTGRESQLS_COLUMNS = """
SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'
"""


def in_sqlite(folder, statement):
    with closing(sqlite3.connect(folder / released.DATABASE)) as database:
        return database.execute(statement).fetchall()


def check_that_migrating_keeps_every_row(sql, columns_query, migrate):
    columns = {}
    for table, column in sql(columns_query):
        columns.setdefault(table, []).append(f'"{column}"')

    def rows(table):
        return Counter(map(repr, sql(f'SELECT {", ".join(columns[table])} FROM "{table}"')))

    before = {table: rows(table) for table in columns}
    assert all(before[table] for table in NOT_EMPTY)
    done = migrate()
    assert (done.returncode, "password" in done.stdout) == (0, False), done.stderr
    for table, old in before.items():
        assert (rows(table) & old if table in CATALOGUES else rows(table)) == old, table


def cut_to(old, new):
    """`new` without the keys that it has gained."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def check_that_each_token_gets_the_same_answers(web, witnessed):
    tokens = witnessed["tokens"]
    for user, answers in witnessed["answers"].items():
        for path, old in answers.items():
            new = web.request("GET", f"/api/v1/{path}", tokens[user]).json()
            assert cut_to(old, new) == old, (user, path)
    assert web.request("GET", "/api/v1/queues/", tokens["departed"]).status == 401
    assert web.request("POST", "/api/v1/tokens/", tokens["viewer"], json={}).status == 201


def session_of(web, user):
    form = {"username": user, "password": released.PASSWORD, "csrfmiddlewaretoken": CSRF}
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Cookie": f"vcweb_csrf={CSRF}"}
    reply = web.request("POST", "/login/", headers=headers, body=urlencode(form))
    found = re.search(r"vcweb_session=\w+", reply.headers.get("Set-Cookie", ""))
    return found and found[0]


def check_that_passwords_work_and_pages_show_the_data(web, witnessed):
    sessions = {user: session_of(web, user) for user in ("admin", "manager", "mémber", "departed")}
    assert [user for user, session in sessions.items() if not session] == ["departed"]

    def page(path, user="admin"):
        reply = web.request("GET", path, headers={"Cookie": sessions[user]})
        assert reply.status == 200, path
        return reply.data.decode()

    shown = {
        "/": "research",
        "/queues/product/": "sweep",
        "/jobs/default/prepare/": "research",
        "/pod-groups/default/train/": "Submitted to queue research.",
        "/nodes/": "n1",
        "/changes/": "Für die Einführung ✓",
        f"/usage/?{witnessed['days']}": "speech",
        "/replays/1/": "Edited: product, weight 1.",
        "/tokens/": "admin&#x27;s script",
        "/admin/auth/user/": "mémber",
    }
    assert [path for path, text in shown.items() if text not in page(path)] == []
    for user, own, others in (("manager", "train", "sweep"), ("mémber", "sweep", "train")):
        groups = page("/pod-groups/", user)
        assert (f"default/{own}/" in groups, f"default/{others}/" in groups) == (True, False)


def test_a_data_folder_is_whole(version, tmp_path):
    released.restore_folder(version, data := tmp_path / "data")
    migrate = partial(vcweb, "migrate", VCWEB_DATA_DIR=str(data))
    check_that_migrating_keeps_every_row(partial(in_sqlite, data), SQLITES_COLUMNS, migrate)
    witnessed = released.witnessed(version, "folder")
    with released.pages_alone(data, tmp_path) as web:
        check_that_each_token_gets_the_same_answers(web, witnessed)
        check_that_passwords_work_and_pages_show_the_data(web, witnessed)


def test_a_demo_carries_on_from_its_folder_with_the_same_pods_and_key(version, tmp_path):
    released.restore_folder(version, data := tmp_path / "data")

    def kept():
        objects = json.loads((data / "cluster.json").read_text())["objects"]
        placed = {each["metadata"]["uid"]: each.get("spec", {}).get("nodeName") for each in objects}
        return placed.items(), (data / "secret-key").read_text()

    (objects, key), token = kept(), released.witnessed(version, "folder")["tokens"]["operator"]
    with server(tmp_path, "demo", "--data-dir", data) as demo:
        assert "password" not in demo.output
        assert session_of(demo, "admin")
        product = demo.request("PATCH", "/api/v1/queues/product/", token, json={"priority": 1})
        assert (product.status, product.json()["weight"]) == (200, 7)
    assert (kept()[0] >= objects, kept()[1]) == (True, key)


def test_a_postgresql_database_is_whole_and_a_worker_records_into_it(version, install, plane):
    released.restore_postgresql(version, install)
    migrate = partial(install.command, "migrate")
    check_that_migrating_keeps_every_row(install.sql, POSTGRESQLS_COLUMNS, migrate)
    web, witnessed = install.web(), released.witnessed(version, "postgresql")
    eventually(lambda: web.answers("/healthz"))
    check_that_each_token_gets_the_same_answers(web, witnessed)
    check_that_passwords_work_and_pages_show_the_data(web, witnessed)
    plane.add(node("n1"), gang("next", cpu=1))
    install.worker("--schedule")
    asked = "GET", "/api/v1/pod-groups/default/next/", witnessed["tokens"]["admin"]
    eventually(lambda: web.request(*asked).json().get("placed") == 1)
