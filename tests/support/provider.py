"""An OpenID Connect provider on loopback, with a sign-in page and no passwords."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT = {"client_id": "vcweb", "client_secret": secrets.token_hex(8)}
_PAGE = b"""<!doctype html><title>Provider</title><link rel="icon" href="data:,">
<form method="post"><button name="allow" value="1">Allow</button><button>Deny</button></form>"""


class Provider(ThreadingHTTPServer):
    """`claims` describe whoever signs in next."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = rsa.generate_private_key(65537, 2048)
        self.claims, self.challenges = {}, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, path = self.server.url, urlsplit(self.path).path
        if path == "/authorize":
            self._reply(200, _PAGE, "text/html")
        elif path == "/userinfo":
            self._json(self.server.claims)
        else:
            ends = {"authorization": "authorize", "token": "token", "userinfo": "userinfo"}
            found = {f"{name}_endpoint": f"{url}/{end}" for name, end in ends.items()}
            self._json(found | {"issuer": url, "jwks_uri": f"{url}/keys"})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        if self.path == "/token":
            self._token(form)
            return
        asked, code = dict(parse_qsl(urlsplit(self.path).query)), secrets.token_hex(8)
        self.server.challenges[code] = asked["code_challenge"]
        answer = {"code": code} if form else {"error": "access_denied"}
        back = f"{asked['redirect_uri']}?{urlencode(answer | {'state': asked['state']})}"
        self._reply(302, b"", "text/plain", Location=back)

    def _token(self, form):
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if self.server.challenges.pop(form["code"]) != challenge or CLIENT.items() - form.items():
            self._reply(400, b"{}", "application/json")
            return
        about = {"iss": self.server.url, "aud": CLIENT["client_id"], "exp": time.time() + 60}
        token = jwt.encode(self.server.claims | about, self.server.key, "RS256")
        self._json({"access_token": secrets.token_hex(8), "id_token": token})

    def _json(self, document):
        self._reply(200, json.dumps(document).encode(), "application/json")

    def _reply(self, status, body, kind, **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Type": kind}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def provider():
    with Provider() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
