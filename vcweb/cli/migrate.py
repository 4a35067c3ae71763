"""`vcweb migrate`, for PostgreSQL. Several may run at once."""

import os
from argparse import Namespace

from vcweb.cli.database import opened_database

_LOCK = 0x7663776562  # "vcweb"


def run(options: Namespace) -> None:
    with opened_database():
        from django.core.management import call_command
        from django.db import connection

        from vcweb.accounts.credentials import create_first_user

        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [_LOCK])  # until this process ends
        call_command("migrate", verbosity=0)
        print("The database is up to date.")
        given = os.environ.get("VCWEB_ADMIN_PASSWORD", "").strip()
        if (password := create_first_user(given)) and not given:
            print(f"Sign in as admin with the password {password} (shown only this once)")
