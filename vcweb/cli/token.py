"""`vcweb token`."""

from argparse import Namespace

import django
from django.db import DatabaseError

from scheduler_core.errors import InputError
from vcweb.data_folder import DataFolder


def run(options: Namespace) -> None:
    folder = DataFolder.configured()
    advice = "start `vcweb serve` or `vcweb demo` first, and give this command the same --data-dir"
    if not folder.database.is_file():
        raise InputError(f"there is no database in {folder.path}; {advice}")
    django.setup()
    from django.contrib.auth.models import User

    from vcweb.accounts.credentials import issue_token

    try:
        print(issue_token(User.objects.get(username=options.user, is_active=True)))
    except User.DoesNotExist:
        raise InputError(f"there is no active user {options.user!r}; add one at /admin/") from None
    except DatabaseError as error:
        raise InputError(f"cannot use {folder.database} ({error}); {advice}") from None
