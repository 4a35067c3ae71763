"""For the commands that use a server's database beside it."""

from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.db import DatabaseError

from scheduler_core.errors import InputError
from vcweb.data_folder import DataFolder


@contextmanager
def opened_database() -> Iterator[None]:
    folder = DataFolder.configured()
    advice = "start `vcweb serve` or `vcweb demo` first, and give this command the same --data-dir"
    if not folder.database.is_file():
        raise InputError(f"there is no database in {folder.path}; {advice}")
    django.setup()
    try:
        yield
    except DatabaseError as error:
        raise InputError(f"cannot use {folder.database} ({error}); {advice}") from None
