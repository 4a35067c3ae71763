"""The folder that holds the database, the secret key, and a demo's saved cluster."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from scheduler_core.errors import InputError

Use = Literal["demo", "serve"]


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @classmethod
    def configured(cls) -> Self:
        if named := os.environ.get("VCWEB_DATA_DIR"):
            return cls(Path(named).expanduser())
        return cls(Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "vcweb")

    @property
    def database(self) -> Path:
        return self.path / "vcweb.sqlite3"

    @property
    def saved_cluster(self) -> Path:
        return self.path / "cluster.json"

    @property
    def secret_key(self) -> str:
        """A folder that no server has used yet gets a throwaway key, never a well-known one."""
        file = self.path / "secret-key"
        return file.read_text() if file.is_file() else secrets.token_urlsafe(50)

    @contextmanager
    def claimed(self, use: Use) -> Iterator[None]:
        """Prepare the folder for one server, and keep others out of it meanwhile."""
        with ExitStack() as stack:
            try:
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                marker = stack.enter_context((self.path / "used-by").open("a+"))
                fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise self._refusal("another vcweb is running on it") from None
            except OSError as error:
                raise self._refusal(str(error.strerror).lower()) from None
            marker.seek(0)
            if not (before := marker.read().strip()):
                print(use, file=marker, flush=True)
            elif before != use:
                raise self._refusal(f"it belongs to `vcweb {before}`")
            self.database.touch(mode=0o600)
            if not (key := self.path / "secret-key").exists():
                key.touch(mode=0o600)
                key.write_text(secrets.token_urlsafe(50))
            yield

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"cannot use the folder {self.path}: {reason}; give another --data-dir")
