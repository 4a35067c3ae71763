"""`pytest --ds tests.settings_postgresql tests/service` runs those tests on PostgreSQL."""

import atexit
from contextlib import ExitStack

import environ

from tests.settings import *  # noqa: F403
from tests.support.stores import postgresql

atexit.register((_running := ExitStack()).close)
DATABASES = {"default": environ.Env.db_url_config(_running.enter_context(postgresql()).url())}
