import pytest

from tests.support.control_plane import control_plane
from tests.support.processes import server


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("control-plane")) as plane:
        plane.install()
        yield plane


@pytest.fixture
def plane(installed):
    installed.clear()
    return installed


@pytest.fixture
def serve(plane, tmp_path):
    """Starts `vcweb serve --schedule`, with no more than the role that we ship."""

    def start(data="data", flags=(), **options):
        flags = [
            *flags,
            "--kubeconfig",
            plane.kubeconfig("scheduler"),
            "--data-dir",
            tmp_path / data,
        ]
        return server(tmp_path, "serve", "--schedule", *flags, **options)

    return start
