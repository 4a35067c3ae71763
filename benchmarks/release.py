"""Runs a benchmark in the code of release 1, to set today's figures against."""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import REPOSITORY

RELEASE = "02eb383"


@contextmanager
def release() -> Iterator[Path]:
    """A folder with the release's source, from git's history."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        raise SystemExit(f"git does not have the commit {RELEASE}; use a clone with its history")
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        yield Path(folder)


def output_of(source: Path, module: str, *arguments: object) -> str:
    """All that a benchmark prints, in a process of its own that runs this source."""
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=source,
        env=os.environ | {"PYTHONPATH": str(source)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        raise SystemExit(f"{module} failed in {source}:\n{done.stdout}")
    print("" if source == REPOSITORY else "release: ", done.stdout, sep="", end="", file=sys.stderr)
    return done.stdout
