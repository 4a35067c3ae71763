"""Where the API server is and who we are to it, from a kubeconfig or the pod's service account."""

import copy
import os
import threading
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import msgspec
import urllib3
from kubernetes.client import Configuration
from kubernetes.config import kube_config, load_incluster_config
from urllib3.util import parse_url

from scheduler_core.errors import InputError, UnavailableError
from scheduler_core.objects.wire import Json
from vcweb.cluster.kubernetes.exec_plugin import ExecPlugin, Issued

Header = tuple[str, str]

_TOKEN_KEPT_S = 5
_TOKEN_SOURCES = ("token", "tokenFile", "auth-provider")  # each comes before a plugin


class Credentials(NamedTuple):
    headers: list[Header]
    certificate: tuple[str | None, str | None]  # its file, and its key's
    good_for_s: float


class _Impersonation(msgspec.Struct, rename="kebab"):
    user: str | None = msgspec.field(default=None, name="as")
    as_uid: str | None = None
    as_groups: list[str] | None = None
    as_user_extra: dict[str, list[str]] | None = None


class Kubeconfig:
    """One reading of it. Raises `InputError` if it cannot be used."""

    def __init__(self, file: Path | None) -> None:
        self._settings = settings = Configuration()
        self._renewing = threading.Lock()
        self._plugin: ExecPlugin | None = None
        self._acting_as: list[Header] = []
        try:
            in_a_pod = "KUBERNETES_SERVICE_HOST" in os.environ and "KUBECONFIG" not in os.environ
            if in_a_pod and not file:
                load_incluster_config(settings)
            else:
                self._read(str(file or kube_config.KUBE_CONFIG_DEFAULT_LOCATION))
            if (server := parse_url(settings.host)).scheme not in ("https", "http"):
                raise ValueError("its server does not start with https://")
            proxy = parse_url(settings.proxy or "")
        except Exception as error:  # the loader lets through whatever a malformed file causes
            raise InputError(
                f"cannot read credentials from {file or 'the default kubeconfig'} "
                f"({_reason(error)}); give a working file with --kubeconfig, or try `vcweb demo`"
            ) from None
        if proxy.auth and proxy.scheme in ("http", "https"):
            settings.proxy_headers = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth))
        self.host: str = server._replace(auth=None).url.rstrip("/")

    @property
    def is_anonymous(self) -> bool:
        return not (self._plugin or self._settings.api_key or self._settings.cert_file)

    def credentials(self, patience: float | None) -> Credentials:
        """Raises `UnavailableError` while there are none, so that no request goes without."""
        certificate = self._settings.cert_file, self._settings.key_file
        if not self._plugin:
            return Credentials([*self._own_token(), *self._acting_as], certificate, _TOKEN_KEPT_S)
        issued, seconds = self._plugin.credential(patience)
        token = [("Authorization", f"Bearer {issued.token.strip()}")] if issued.token else []
        with self._renewing:
            certificate = _as_files(issued) or certificate
        return Credentials([*token, *self._acting_as], certificate, min(seconds, _TOKEN_KEPT_S))

    def settings_with(self, credentials: Credentials) -> Configuration:
        """The client's settings for a pool that presents these credentials' certificate."""
        settings = copy.copy(self._settings)
        settings.cert_file, settings.key_file = credentials.certificate
        return settings

    def _own_token(self) -> list[Header]:
        try:
            with self._renewing:
                given = self._settings.auth_settings().values()
        except Exception as error:  # the client's hooks read files, and call sign-in providers
            raise UnavailableError(f"cannot renew the credentials ({_reason(error)})") from None
        return [(each["key"], each["value"].strip()) for each in given]  # a file ends in a newline

    def _read(self, paths: str) -> None:
        if (merged := kube_config.KubeConfigMerger(paths).config) is None:
            raise ValueError("there is no such file")
        loader = kube_config.KubeConfigLoader(merged, config_base_path=None)
        context = loader.current_context["context"]
        user, folder = _entry(merged, "user", context)
        self._acting_as = _impersonation(user)
        has_token = any(user.get(source) for source in _TOKEN_SOURCES)
        # Taken out, so that the loader does not run it.
        if (stanza := user.pop("exec", None)) and not has_token:
            self._plugin = ExecPlugin(stanza, _entry(merged, "cluster", context)[0], folder)
        loader.load_and_set(self._settings)
        if has_token and self.is_anonymous:
            raise ValueError("its user's token file or auth-provider gives no token")


def _entry(merged: Any, kind: str, context: Json) -> tuple[Json, Path]:
    """The context's user or cluster, and the folder of the file that defines it."""
    for node in merged.value[f"{kind}s"]:
        if node["name"] == context.get(kind):
            return node.value.get(kind) or {}, Path(node.path).absolute().parent
    return {}, Path()


def _impersonation(user: Json) -> list[Header]:
    """The client ignores these fields, and would act as the user beneath them."""
    asked = msgspec.convert(user, _Impersonation)
    headers = [("Impersonate-Uid", asked.as_uid)] if asked.as_uid else []
    headers += [("Impersonate-Group", group) for group in asked.as_groups or ()]
    for key, values in (asked.as_user_extra or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if asked.user:
        headers.append(("Impersonate-User", asked.user))
    elif headers:
        raise ValueError("as-uid, as-groups and as-user-extra need a user in `as`")
    # libcurl leaves an empty header out.
    if not all(value.strip() and value.isprintable() for _, value in headers):
        raise ValueError("a name to act as is blank, or holds a control character")
    return headers


def _as_files(issued: Issued) -> tuple[str, str] | None:
    """The client keeps one temporary file for each content, until we exit."""
    parts = issued.client_certificate_data, issued.client_key_data
    if not all(parts):
        return None
    certificate, key = (
        kube_config.FileOrData({"pem-data": part}, "pem", base64_file_content=False).as_file()
        for part in parts
    )
    return certificate, key


def _reason(error: Exception) -> str:
    """A YAML error's later lines quote the file, which holds credentials."""
    return str(error).partition("\n")[0].rstrip(".")
