"""Kubeconfigs with other users than a plain token, and a credential plugin for them."""

import json
import shlex
from datetime import UTC, datetime, timedelta

import yaml

VERSION = "client.authentication.k8s.io/v1"


def user_of(kubeconfig):
    return yaml.safe_load(kubeconfig.read_text())["users"][0]["user"]


def with_user(kubeconfig, user, file):
    """Writes a copy of the kubeconfig to `file`."""
    config = yaml.safe_load(kubeconfig.read_text()) | {"users": [{"name": "test", "user": user}]}
    file.write_text(yaml.safe_dump(config))
    return file


def printing(status):
    """A shell command that prints an ExecCredential."""
    output = {"apiVersion": VERSION, "kind": "ExecCredential", "status": status}
    return f"printf %s {shlex.quote(json.dumps(output))}"


class Plugin:
    """A shell script, for a kubeconfig in the same folder."""

    user = {"exec": {"apiVersion": VERSION, "command": "./plugin", "interactiveMode": "Never"}}

    def __init__(self, folder):
        self.folder = folder
        (folder / "runs").touch()

    @property
    def runs(self):
        return len((self.folder / "runs").read_text())

    def does(self, script):
        (draft := self.folder / "draft").write_text(f"#!/bin/sh\necho >> runs\n{script}\n")
        draft.chmod(0o700)
        draft.replace(self.folder / "plugin")

    def issues(self, seconds=None, **status):
        if seconds is not None:
            expiry = datetime.now(UTC) + timedelta(seconds=seconds)
            status["expirationTimestamp"] = expiry.strftime("%Y-%m-%dT%H:%M:%SZ")
        self.does(printing(status))
