"""A client that costs little and shares no code with vcweb's, for the harness and the floor."""

import json
import ssl
import threading
from collections.abc import Iterator
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any

import yaml

PODS = "/api/v1/namespaces/default/pods"


class Client:
    def __init__(self, kubeconfig: Path) -> None:
        config = yaml.safe_load(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self._address = cluster["server"].removeprefix("https://")
        self._tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self._headers = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}
        self._local = threading.local()

    def call(self, method: str, path: str, body: Any = None) -> Any:
        if not hasattr(self._local, "link"):
            self._local.link = HTTPSConnection(self._address, context=self._tls)
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = self._headers | {"Content-Type": kind}
        self._local.link.request(method, path, body and json.dumps(body), headers)
        reply = self._local.link.getresponse()
        if (text := reply.read()) and reply.status >= 400:
            raise RuntimeError(f"{method} {path}: {text[:300]}")
        return json.loads(text)

    def names(self, path: str) -> HTTPResponse:
        """A list or a watch, of metadata alone."""
        kind = "PartialObjectMetadata" + "List" * ("watch=" not in path)
        link = HTTPSConnection(self._address, context=self._tls)
        accept = {"Accept": f"application/json;as={kind};g=meta.k8s.io;v=v1"}
        link.request("GET", path, headers=self._headers | accept)
        return link.getresponse()

    def version(self) -> str:
        """On an etcd of our own, it counts every write."""
        return str(self.call("GET", f"{PODS}?limit=1")["metadata"]["resourceVersion"])

    def arrivals(self, selection: str, version: str) -> Iterator[Any]:
        """The objects that enter a selection."""
        while True:  # the server drops a watcher that falls behind
            for line in self.names(f"{selection}&watch=1&resourceVersion={version}"):
                event = json.loads(line)
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] == "ADDED":
                    yield event["object"]
