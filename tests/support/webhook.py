"""AdmissionReviews, and the webhook as a real process."""

import ssl
from contextlib import contextmanager, suppress

import trustme
import urllib3

from tests.support.processes import VCWEB, eventually, free_port, process


def review_of(new, old=None, user="ann"):
    namespace = (new or old)["metadata"].get("namespace", "")
    request = {"uid": "1", "namespace": namespace, "userInfo": {"username": user}}
    return {"request": request | {"object": new, "oldObject": old}}


class WebhookServer:
    def __init__(self, folder):
        self.port, self.log = free_port(), folder / "webhook.log"
        self.url = f"https://127.0.0.1:{self.port}"
        self.certificate, self.key = folder / "tls.crt", folder / "tls.key"
        self.renew()

    def renew(self):
        """Write a certificate from a new authority, and trust only that."""
        self.authority = trustme.CA()
        issued = self.authority.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(self.certificate)
        issued.private_key_pem.write_to_path(self.key)
        self.authority.configure_trust(context := ssl.create_default_context())
        self.client = urllib3.PoolManager(ssl_context=context, retries=False, timeout=30)

    def request(self, method, path, **options):
        return self.client.request(method, self.url + path, **options)

    def is_ready(self):
        with suppress(urllib3.exceptions.HTTPError):
            return self.request("GET", "/readyz").status == 200
        return False

    @contextmanager
    def running(self, kubeconfig, *flags):
        files = "--tls-cert", self.certificate, "--tls-key", self.key, "--kubeconfig", kubeconfig
        with process([*VCWEB, "webhook", *flags, *files, "--port", self.port], self.log) as child:
            eventually(lambda: child.poll() is not None or self.is_ready())
            assert child.poll() is None, self.log.read_text()
            yield self
            child.terminate()
            assert child.wait(30) == 0
        assert "Traceback" not in self.log.read_text(), self.log.read_text()
