"""A kubeconfig's `exec` plugin: a program that prints a token or a client certificate.

The client's own runner has no timeout, and carries on without credentials after a failure.
"""

import logging
import math
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from scheduler_core.errors import UnavailableError
from scheduler_core.objects.wire import Json

log = logging.getLogger(__name__)

TIMEOUT_S = 20
_TIMEOUT_AT_A_TERMINAL_S = 120  # a person may have to sign in
_PAUSE_AFTER_FAILURE_S = 1
_RENEW_AHEAD_S = 300
_SHORTEST_LIFE_S = 5  # the API server's clock decides what has expired, and ours may be ahead
_CONFIG_EXTENSION = "client.authentication.k8s.io/exec"


class Issued(msgspec.Struct, frozen=True, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _Output(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued


class _Variable(msgspec.Struct):
    name: str
    value: str


class _Command(msgspec.Struct, rename="camel"):
    api_version: str
    command: str
    args: list[str] | None = None
    env: list[_Variable] | None = None
    provide_cluster_info: bool | None = None
    interactive_mode: str | None = None


class ExecPlugin:
    """Thread-safe. It renews in the background, so a slow plugin holds up no request meanwhile."""

    def __init__(self, stanza: Json, cluster: Json, folder: Path) -> None:
        """Raises `ValueError` if the kubeconfig's `exec` stanza is malformed."""
        try:
            self._command = msgspec.convert(stanza, _Command)
        except msgspec.ValidationError as error:
            raise ValueError(f"its exec plugin is malformed: {error}") from None
        self._cluster = cluster
        self._folder = folder
        self._ended = threading.Condition()
        self._running = False
        self._issued: Issued | None = None
        self._expires_at = self._run_at = 0.0
        self._fault = ""

    def credential(self, patience: float | None) -> tuple[Issued, float]:
        """With the seconds that it has left. Raises `UnavailableError` if there is none."""
        with self._ended:
            if not self._running and time.time() >= self._run_at:
                self._running = True
                threading.Thread(target=self._renew, name="exec-plugin", daemon=True).start()
            if time.time() >= self._expires_at:
                self._ended.wait_for(lambda: not self._running, patience)
            if self._issued and (left := self._expires_at - time.time()) > 0:
                return self._issued, left
            fault = "has not answered yet" if self._running else self._fault
            raise UnavailableError(f"the credential plugin {self._command.command} {fault}")

    def _renew(self) -> None:
        try:
            issued, fault = self._run(), ""
        except Exception as error:  # whatever it is, those who wait must hear of it
            issued, fault = None, str(error)
            log.warning("The credential plugin %s %s", self._command.command, fault)
        with self._ended:
            now = time.time()
            self._running, self._fault = False, fault
            self._run_at = now + _PAUSE_AFTER_FAILURE_S
            if issued:
                expiry = issued.expiration_timestamp
                life = max(expiry.timestamp() - now, _SHORTEST_LIFE_S) if expiry else math.inf
                self._issued, self._expires_at = issued, now + life
                self._run_at = self._expires_at - min(_RENEW_AHEAD_S, life / 2)
            self._ended.notify_all()

    def _run(self) -> Issued:
        try:
            # msgspec's errors name a field, and quote none of the secret.
            output = msgspec.json.decode(self._output(), type=_Output)
        except msgspec.DecodeError as error:
            raise UnavailableError(f"printed no ExecCredential ({error})") from None
        if output.api_version != self._command.api_version:
            raise UnavailableError(f"does not answer in {self._command.api_version}")
        issued = output.status
        if not (issued.token or (issued.client_certificate_data and issued.client_key_data)):
            raise UnavailableError("printed neither a token nor a certificate with its key")
        return issued

    def _output(self) -> bytes:
        command = self._command
        interactive = command.interactive_mode != "Never" and _is_at_a_terminal()
        seconds = _TIMEOUT_AT_A_TERMINAL_S if interactive else TIMEOUT_S
        try:
            child = subprocess.Popen(
                [command.command, *(command.args or ())],
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if interactive else subprocess.PIPE,
                cwd=self._folder,
                env=self._environment(interactive),
                start_new_session=not interactive,  # so that its own children can be ended too
            )
        except OSError as error:
            raise UnavailableError(f"cannot be run ({error.strerror})") from None
        with child:
            try:
                output, complaint = child.communicate(timeout=seconds)
            except subprocess.TimeoutExpired:
                with suppress(ProcessLookupError):
                    (os.kill if interactive else os.killpg)(child.pid, signal.SIGKILL)
                raise UnavailableError(f"did not answer within {seconds} s") from None
        if child.returncode:
            if complaint:  # for the log alone, since pages show the error to anyone
                words = " ".join(complaint.decode(errors="replace").split())
                log.warning("The credential plugin %s said: %s", command.command, words[-500:])
            raise UnavailableError(f"failed with status {child.returncode}")
        return output

    def _environment(self, interactive: bool) -> dict[str, str]:
        spec: Json = {"interactive": interactive}
        if self._command.provide_cluster_info:
            spec["cluster"] = dict(self._cluster)
            for each in self._cluster.get("extensions") or ():
                if each["name"] == _CONFIG_EXTENSION:
                    spec["cluster"]["config"] = each["extension"]
        asked = {"apiVersion": self._command.api_version, "kind": "ExecCredential", "spec": spec}
        return {
            **os.environ,
            **{each.name: each.value for each in self._command.env or ()},
            "KUBERNETES_EXEC_INFO": msgspec.json.encode(asked).decode(),
        }


def _is_at_a_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
