"""`vcweb token`."""

from argparse import Namespace

from scheduler_core.errors import InputError
from vcweb.cli.database import opened_database


def run(options: Namespace) -> None:
    with opened_database():
        from django.contrib.auth.models import User

        from vcweb.accounts.credentials import issue_token

        if not (user := User.objects.filter(username=options.user, is_active=True).first()):
            raise InputError(f"there is no active user {options.user!r}; add one at /admin/")
        print(issue_token(user, "vcweb token"))
