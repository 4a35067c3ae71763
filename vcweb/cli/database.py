"""Which database a command uses: PostgreSQL if `VCWEB_DATABASE_URL` is set, or a data folder's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.db import DatabaseError

from scheduler_core.errors import InputError
from vcweb.config.data_folder import DataFolder
from vcweb.config.environment import redis_url

_SHORTEST_KEY = 50
_SHARED = {
    "VCWEB_DATABASE_URL": "PostgreSQL's address, as postgres://USER:PASSWORD@HOST/DATABASE",
    "VCWEB_REDIS_URL": "Redis's address, as redis://:PASSWORD@HOST",
    "VCWEB_SECRET_KEY": "one secret for every process, such as from `openssl rand -hex 32`",
}


def require_shared_stores() -> None:
    values = {name: os.environ.get(name, "").strip() for name in _SHARED}
    faults = [f"set {name} to {what}" for name, what in _SHARED.items() if not values[name]]
    if 0 < len(values["VCWEB_SECRET_KEY"]) < _SHORTEST_KEY:
        faults.append(f"VCWEB_SECRET_KEY is too short; give it {_SHORTEST_KEY} characters or more")
    try:
        redis_url()
    except InputError as error:
        faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))


@contextmanager
def opened_database() -> Iterator[None]:
    folder = DataFolder.configured()
    name: object = folder.database
    advice = "start `vcweb serve` or `vcweb demo` first, and give this command the same --data-dir"
    if os.environ.get("VCWEB_DATABASE_URL", "").strip():
        name, advice = "the database", "check VCWEB_DATABASE_URL, and that `vcweb migrate` has run"
    elif not folder.database.is_file():
        raise InputError(f"there is no database in {folder.path}; {advice}")
    django.setup()
    try:
        yield
    except DatabaseError as error:
        raise InputError(f"cannot use {name} ({str(error).splitlines()[0]}); {advice}") from None
