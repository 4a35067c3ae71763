import os
import tempfile
from pathlib import Path

# The settings of whoever runs the tests may name real stores.
for _name in [name for name in os.environ if name.startswith("VCWEB_")]:
    del os.environ[_name]

from vcweb.settings import *  # noqa: E402, F403
from vcweb.settings import DATABASES  # noqa: E402

_folder = tempfile.TemporaryDirectory(prefix="vcweb-tests-")
# A file, because threads cannot share the in-memory database.
DATABASES["default"] |= {
    "NAME": Path(_folder.name, "unused.sqlite3"),
    "TEST": {"NAME": Path(_folder.name, "test.sqlite3")},
}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or every test client scans the static files first
PREVIEWS_A_MINUTE = 10**6
