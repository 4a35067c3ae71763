"""An installed vcweb carries its own templates and static files."""

import subprocess
import sys

import pytest

from tests.support.processes import REPOSITORY, server


def run(*argv):
    subprocess.run([str(word) for word in argv], check=True)


def serves_pages_and_assets(folder, command):
    with server(folder, "demo", command=command) as demo:
        assets = ("vcweb/base.css", "django_htmx/htmx-2.min.js", "admin/css/base.css")
        return all(demo.answers(path) for path in ("/login/", *(f"/static/{a}" for a in assets)))


def test_a_wheel_runs_the_demo_from_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, REPOSITORY)
    (wheel,), target = tmp_path.glob("*.whl"), tmp_path / "installed"
    run(sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, wheel)
    # The path comes before the editable install, and the server runs in another folder.
    command = ["env", f"PYTHONPATH={target}", sys.executable, target / "bin/vcweb"]
    assert (target / "vcweb/templates/login.html").exists()
    assert serves_pages_and_assets(tmp_path, command)


@pytest.mark.slow
def test_so_does_an_install_from_git_into_an_empty_environment(tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", f"git+{REPOSITORY.as_uri()}")
    assert serves_pages_and_assets(tmp_path, [tmp_path / "venv/bin/vcweb"])
