import tempfile
from pathlib import Path

from vcweb.settings import *  # noqa: F403
from vcweb.settings import DATABASES

_folder = tempfile.TemporaryDirectory(prefix="vcweb-tests-")
# A file, because threads cannot share the in-memory database.
DATABASES["default"] |= {
    "NAME": Path(_folder.name, "unused.sqlite3"),
    "TEST": {"NAME": Path(_folder.name, "test.sqlite3")},
}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or every test client scans the static files first
PREVIEWS_A_MINUTE = 10**6
