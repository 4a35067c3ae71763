"""Has a release write a data folder and a PostgreSQL database, and keeps both for the tests.

    python -m tests.support.record_release TREE

TREE holds the release's source, as `git archive` gives it. Every vcweb process runs that code, so
its dependencies must be installed. It takes some minutes, since usage is counted twice a minute.
"""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
from contextlib import chdir, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import yaml

from tests.support.builders import flatten, gang, job, node, queue, task
from tests.support.control_plane import control_plane
from tests.support.installation import Installation
from tests.support.processes import eventually, server, vcweb
from tests.support.released import DATABASE, ITS_DUMP, PASSWORD, RELEASES, pages_alone
from tests.support.stores import postgresql, redis_server

USERS = "admin", "operator", "manager", "mémber", "viewer"
PEOPLE = f"""
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import User
from vcweb.accounts.credentials import issue_token

admin = User.objects.get()
admin.set_password({PASSWORD!r})
admin.save()
person = lambda name, **more: User.objects.create_user(name, password={PASSWORD!r}, **more)
person("operator").roles.create(kind="operator")
person("manager").roles.create(kind="manager", queue="research")
person("mémber").roles.create(kind="member", queue="product", from_provider=True)
SocialAccount.objects.create(user=person("viewer"), provider="sso", uid="1")
person("departed", is_active=False)
for user in User.objects.all():
    print(user.username, issue_token(user, f"{{user.username}}'s script"))
"""


def cluster():
    """Research takes room back from product, which has borrowed it, and a large gang waits."""
    objects = [
        node("n1", gpu=8),
        *(queue(name, deserved={"gpu": 4}) for name in ("research", "product")),
        gang("sweep", 4, minimum=1, queue="product", on="n1", gpu=2),
        gang("train", 2, queue="research", gpu=1, labels={"vcweb/owner": "speech"}),
        gang("large", 2, queue="research", gpu=8),
        job("prepare", task("w", cpu=1), queue="research"),
    ]
    for each in flatten(objects):
        each["metadata"].pop("creationTimestamp", None)
        yield each


def use(web, command, tend=lambda: None):
    """What people do with it. Gives their tokens."""
    made = command("shell", "--verbosity=0", "--command", PEOPLE)
    assert made.returncode == 0, made.stderr
    tokens = dict(map(str.split, made.stdout.splitlines()))

    def call(user, method, path, **body):
        reply = web.request(method, f"/api/v1/{path}", tokens[user], json=body or None)
        assert reply.status < 300, reply.data
        return reply.data and reply.json()

    eventually(lambda: tend() or call("admin", "GET", "evictions/")["count"])
    call("admin", "PATCH", "queues/product/", weight=7, reason="Für die Einführung ✓")
    call("operator", "POST", "queues/", name="trial", capability={"memory": "64Gi"})
    call("operator", "DELETE", "queues/trial/?reason=It's%20over")
    eventually(lambda: tend() or call("admin", "GET", "usage/")["count"] >= 2, 180)
    call("operator", "POST", "replays/", queues={"product": {"weight": 1}})
    eventually(lambda: call("operator", "GET", "replays/1/")["state"] == "done")
    return tokens


def witness(web, tokens):
    """Only routes whose answers do not depend on when they are asked."""
    today = datetime.now(UTC).date()
    days = f"since={today - timedelta(days=1)}&until={today}"
    paths = [f"usage/?{days}", f"waits/?{days}", "changes/", "evictions/", "tokens/", "pod-groups/"]
    for_admin = ["queues/", "nodes/", "jobs/", "pod-groups/default/train/timeline/", "replays/1/"]
    answers = {user: {} for user in USERS}
    for user in USERS:
        for path in paths + for_admin * (user == "admin"):
            reply = web.request("GET", f"/api/v1/{path}", tokens[user])
            assert reply.status == 200, reply.data
            answers[user][path] = reply.json()
    lines = ",\n".join(f"{json.dumps(user)}: {json.dumps(answers[user])}" for user in USERS)
    return f'{{"days": "{days}",\n"tokens": {json.dumps(tokens)},\n"answers": {{\n{lines}}}}}\n'


def record_folder(work, configuration, target):
    data, manifests = work / "data", work / "cluster.yaml"
    manifests.write_text(yaml.safe_dump_all(cluster()))
    with server(work, "demo", "-f", manifests, "--data-dir", data, *configuration) as demo:
        tokens = use(demo, partial(vcweb, VCWEB_DATA_DIR=str(data)))
    with pages_alone(data, work) as web:
        (target / "folder.json").write_text(witness(web, tokens))
    shutil.copytree(data, target / "folder", ignore=shutil.ignore_patterns(f"{DATABASE}*"))
    with closing(sqlite3.connect(data / DATABASE)) as database:
        keep(target / "folder" / ITS_DUMP, "".join(f"{line}\n" for line in database.iterdump()))


def record_postgresql(work, configuration, target):
    with (
        control_plane(work) as plane,
        postgresql() as database,
        redis_server(work) as redis,
        Installation(work, plane, database, redis) as install,
    ):
        plane.deploy("schedule")
        plane.add(list(cluster()))
        plane.tend_pods()
        install.migrate()
        web, worker = install.web(), install.worker("--schedule", *configuration)
        eventually(lambda: web.answers("/readyz"))
        tokens = use(web, install.command, plane.tend_pods)
        worker.stop()
        (target / "postgresql.json").write_text(witness(web, tokens))
        argv = [database.programs / "pg_dump", "--inserts", "--no-owner", "--no-privileges"]
        dump = subprocess.check_output([*argv, database.url(install.database)], text=True)
    # Without its headings, and the commands that only psql knows.
    dump = re.sub(
        r"\n*^(--\n-- .*\n--|-- Dumped .*|\\(un)?restrict .*)$\n*", "\n", dump, flags=re.M
    )
    keep(target / "postgresql.sql", dump.strip() + "\n")


def keep(file, dump):
    """A leader's name begins with its machine's."""
    file.write_text(dump.replace(f"'{socket.gethostname()}_", "'host_"))


def main(tree):
    target = RELEASES / tomllib.loads((tree / "pyproject.toml").read_text())["project"]["version"]
    target.mkdir(parents=True)  # what a release once wrote is never replaced
    os.environ["PYTHONPATH"] = str(tree)
    configuration = "--scheduler-conf", tree / "examples/reclaim.conf"
    for record in (record_folder, record_postgresql):
        # From another folder, or `python -m vcweb` would find this checkout first.
        with tempfile.TemporaryDirectory() as work, chdir(work):
            where = [sys.executable, "-c", "import vcweb; print(vcweb.__file__)"]
            assert subprocess.check_output(where, text=True).startswith(str(tree))
            record(Path(work), configuration, target)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
