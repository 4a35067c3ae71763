"""Migrating PostgreSQL, by `vcweb migrate` or as `vcweb web` starts. Several may run at once."""

import logging
import os
import threading
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from queue import SimpleQueue

from django.db import Error, InterfaceError, OperationalError, connection, connections

from scheduler_core.errors import InputError
from vcweb.cli.database import opened_database

log = logging.getLogger(__name__)

_LOCK = 0x7663776562  # "vcweb"
_LOCK_AGAIN_S = 0.2
_ANSWER_PATIENCE_S = 3
_TRY_AGAIN_S = 2


def run(options: Namespace) -> None:
    with opened_database():
        password = _migrate()
    print("The database is up to date.")
    _show(password)


def migrate_now_or_later() -> None:
    """Now if the database answers, and otherwise in the background as soon as it does.

    A migration that fails now is an `InputError`, so that a rollout stops at the first new pod.
    """
    answered, outcomes = threading.Event(), SimpleQueue[Exception | None]()
    threading.Thread(
        target=_keep_trying, args=(answered, outcomes), name="migrate", daemon=True
    ).start()
    # With a deadline, since a pooler accepts a query and holds it until its database is back.
    if not answered.wait(_ANSWER_PATIENCE_S):
        log.warning("The database does not answer; starting now, and migrating when it does")
    elif (error := outcomes.get()) and not isinstance(error, OperationalError | InterfaceError):
        raise InputError(f"cannot migrate the database ({_reason(error)})")


def _keep_trying(answered: threading.Event, outcomes: SimpleQueue[Exception | None]) -> None:
    while True:
        try:
            with closing(connection):
                with connection.cursor() as cursor:
                    cursor.execute("SELECT 1")
                answered.set()
                _show(_migrate())
        except Exception as error:
            unforeseen = not isinstance(error, Error)
            log.warning("Could not migrate the database: %s", _reason(error), exc_info=unforeseen)
            if answered.is_set() and outcomes.empty():
                outcomes.put(error)
            time.sleep(_TRY_AGAIN_S)
        else:
            log.info("The database is up to date")
            outcomes.put(None)
            return


def _migrate() -> str | None:
    """The password of admin, if it was made up just now."""
    from django.core.management import call_command

    from vcweb.accounts.credentials import create_first_user

    given = os.environ.get("VCWEB_ADMIN_PASSWORD", "").strip()
    with _alone():
        call_command("migrate", verbosity=0)
        password = create_first_user(given)
    return None if given else password


@contextmanager
def _alone() -> Iterator[None]:
    """Holds the lock in a transaction of its own, since behind a pooler a session is no one's."""
    with closing(connections.create_connection("default")) as holder, holder.cursor() as cursor:
        while True:
            cursor.execute("BEGIN")
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_LOCK])
            if cursor.fetchone() == (True,):
                break
            # Waiting in the database could take the pool's last connection from the one at work.
            cursor.execute("ROLLBACK")
            time.sleep(_LOCK_AGAIN_S)
        yield


def _show(password: str | None) -> None:
    if password:
        print(f"Sign in as admin with the password {password} (shown only this once)", flush=True)


def _reason(error: Exception) -> str:
    return str(error).partition("\n")[0]
