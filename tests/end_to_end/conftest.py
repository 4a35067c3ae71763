import shutil

import pytest

from tests.support.control_plane import control_plane
from tests.support.processes import SHORT_LEASE, server, vcweb


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as plane:
        plane.install()
        yield plane


@pytest.fixture
def plane(installed):
    installed.clear()
    return installed


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    """A SQLite file with every table and no user."""
    folder = tmp_path_factory.mktemp("migrated")
    done = vcweb("migrate", VCWEB_DATA_DIR=str(folder))
    assert done.returncode == 0, done.stderr
    return folder / "vcweb.sqlite3"


@pytest.fixture
def serve(plane, tmp_path, migrated_database):
    """Starts `vcweb serve --schedule`, with no more than the role that we ship."""

    def start(data="data", flags=(), user="scheduler", proxy=None, **options):
        if not (tmp_path / data).exists():
            (tmp_path / data).mkdir()
            shutil.copy(migrated_database, tmp_path / data)
        flags = [
            *flags,
            "--kubeconfig",
            plane.kubeconfig_through(proxy, user) if proxy else plane.kubeconfig(user),
            "--data-dir",
            tmp_path / data,
        ]
        return server(tmp_path, "serve", "--schedule", *flags, **SHORT_LEASE | options)

    return start
