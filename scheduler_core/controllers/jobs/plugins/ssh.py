"""`ssh` lets a Job's pods log in to each other without a password."""

from base64 import b64encode

from scheduler_core.admission.job_spec import Task
from scheduler_core.admission.templates import containers_of
from scheduler_core.controllers.jobs.plugins.base import Plugin, mount
from scheduler_core.objects.kinds import Kind
from scheduler_core.objects.wire import Json
from scheduler_core.objects.writes import Ensure

_FILES = ("id_rsa", "id_rsa.pub", "authorized_keys", "config")


class Ssh(Plugin):
    @property
    def _secret(self) -> str:
        return f"{self.blueprint.name}-ssh"

    def objects(self) -> list[Ensure]:
        return [
            Ensure(Kind.SECRET, self.blueprint.owned(Kind.SECRET, self._secret), self._contents)
        ]

    def _contents(self) -> Json:
        """Called as the Secret is sent: making a key is slow, and no two calls give the same."""
        private, public = self.flags["ssh-private-key"], self.flags["ssh-public-key"]
        if not (private and public):
            private, public = _new_key_pair()
        lines = ["StrictHostKeyChecking no", "UserKnownHostsFile /dev/null"]
        for task in self.blueprint.spec.tasks.values():
            for host in self.hosts(task):
                lines += [f"Host {host.partition('.')[0]}", f"  HostName {host}"]
                lines.append(f"  Port {self.flags['ssh-port']}")
        files = zip(_FILES, (private, public, public, "\n".join(lines) + "\n"), strict=True)
        return {"data": {name: b64encode(text.encode()).decode() for name, text in files}}

    def equip(self, spec: Json, task: Task, index: int) -> None:
        path = self.flags["ssh-key-file-path"]
        secret = {
            "secretName": self._secret,
            "items": [{"key": name, "path": f".ssh/{name}"} for name in _FILES],
            # The files belong to root, so any other user needs them readable.
            "defaultMode": 0o600 if path == "/root/.ssh" else 0o644,
        }
        volume = {"name": self._secret.replace(".", "-"), "secret": secret}
        mount(spec, containers_of(spec), volume, mountPath=path, subPath=".ssh")


def _new_key_pair() -> tuple[str, str]:
    # Imported here, to keep it off every start-up that has no such Job.
    from cryptography.hazmat.primitives import serialization as s
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(
        s.Encoding.PEM, s.PrivateFormat.TraditionalOpenSSL, s.NoEncryption()
    )
    public = key.public_key().public_bytes(s.Encoding.OpenSSH, s.PublicFormat.OpenSSH)
    return private.decode(), f"{public.decode()}\n"
