"""The stores that a release wrote, kept as text in `tests/releases/VERSION/`."""

import json
import shutil
import sqlite3
from contextlib import closing, contextmanager

from tests.support.processes import REPOSITORY, VCWEB, Server, eventually, free_port, process

RELEASES = REPOSITORY / "tests/releases"
DATABASE, ITS_DUMP = "vcweb.sqlite3", "vcweb.sql"
PASSWORD = "only-for-this-fixture"  # of every user


def versions():
    return sorted(folder.name for folder in RELEASES.iterdir() if folder.is_dir())


def witnessed(version, store):
    """Each user's API token, and what the release's API answered to each of them."""
    return json.loads((RELEASES / version / f"{store}.json").read_text())


def restore_folder(version, folder):
    shutil.copytree(RELEASES / version / "folder", folder)
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        database.executescript((folder / ITS_DUMP).read_text())
    (folder / ITS_DUMP).unlink()


def restore_postgresql(version, install):
    install.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    install.sql((RELEASES / version / "postgresql.sql").read_text())


@contextmanager
def pages_alone(folder, logs):
    """Serves a data folder with no scheduler, which would add to its history and prune it."""
    port = free_port()
    argv, log = [*VCWEB, "runserver", "--noreload", f"127.0.0.1:{port}"], logs / f"{port}.log"
    with process(argv, log, variables={"VCWEB_DATA_DIR": str(folder)}) as child:
        running = Server(child, port, log)
        eventually(lambda: running.answers("/healthz"))
        yield running
