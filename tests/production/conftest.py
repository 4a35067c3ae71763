import pytest

from tests.support.control_plane import control_plane
from tests.support.installation import Installation
from tests.support.stores import postgresql, redis_server


@pytest.fixture(scope="package")
def deployed(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as plane:
        plane.deploy("schedule")
        yield plane


@pytest.fixture
def plane(deployed):
    deployed.clear()
    return deployed


@pytest.fixture
def install(plane, tmp_path):
    with (
        postgresql() as database,
        redis_server(tmp_path) as redis,
        Installation(tmp_path, plane, database, redis) as installation,
    ):
        installation.migrate()
        yield installation
        installation.check_logs()


@pytest.fixture
def api(install):
    """Calls a web process as admin."""
    web, token = install.web(), install.command("token", "admin").stdout.strip()

    def call(method, path, **options):
        return web.request(method, path if path[0] == "/" else f"/api/v1/{path}", token, **options)

    call.web, call.token = web, token
    return call
