import pytest

from tests.support.control_plane import control_plane
from tests.support.installation import Installation
from tests.support.processes import SHORT_LEASE, vcweb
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


@pytest.fixture(scope="package")
def shared_postgresql():
    """Its database "migrated" is as `vcweb migrate` leaves it."""
    with postgresql() as server:
        server.run("CREATE DATABASE migrated")
        done = vcweb("migrate", VCWEB_DATABASE_URL=server.url("migrated"))
        assert done.returncode == 0, done.stderr
        yield server


@pytest.fixture
def database(shared_postgresql):
    if not shared_postgresql.is_running:  # an earlier test stopped it
        shared_postgresql.start()
    return shared_postgresql


@pytest.fixture
def install(plane, database, tmp_path):
    with (
        redis_server(tmp_path) as redis,
        Installation(tmp_path, plane, database, redis, **SHORT_LEASE) as installation,
    ):
        installation.copy("migrated")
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
