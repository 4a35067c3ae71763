"""Reads and writes go through different libraries, and both must honour the whole kubeconfig."""

import json
import os
import select
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from scheduler_core.errors import ConflictError, InputError, RefusedError, UnavailableError
from tests.support.control_plane import succeeds, write_kubeconfig
from tests.support.credentials import Plugin, printing, with_user
from tests.support.processes import eventually
from vcweb.cluster.kubernetes.connection import Connection

CLUSTERS_CA, STRANGERS_CA = trustme.CA(), trustme.CA()
HANG_UP = 0


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def _handle(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, self.headers, self.body))
        self.server.ports.add(self.client_address[1])
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == HANG_UP:
            self.close_connection = True
            return
        self.send_response(status)
        self.send_header("Content-Length", 2)
        self.send_header("Retry-After", 7)
        self.end_headers()
        self.wfile.write(b"{}")

    do_GET = do_POST = do_PATCH = do_DELETE = _handle  # noqa: N815

    def do_CONNECT(self):
        self.server.seen.append((self.command, self.path, self.headers, b""))
        self.send_response(200)
        self.end_headers()
        _relay(self.connection, int(self.path.rpartition(":")[2]))
        self.close_connection = True

    def log_message(self, *_):
        pass


class _Socks(_Handler):
    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(bytes([5, 0]))
        self.server.seen.append(port := int.from_bytes(self.rfile.read(10)[-2:]))
        self.wfile.write(bytes([5, 0, 0, 1]) + bytes(6))
        _relay(self.connection, port)


def _relay(near, port):
    with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
        while ready := select.select([near, far], [], [], 5)[0]:
            if not (data := ready[0].recv(65536)):
                return
            (far if ready[0] is near else near).sendall(data)


@pytest.fixture
def serve():
    """A server that answers with its `statuses`, and then with 200. Plain without a `name`."""

    def start(name=None, *, signed_by=CLUSTERS_CA, wants_certificate=False, handler=_Handler):
        server = running.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        server.seen, server.statuses, server.ports = [], [], set()
        server.handle_error = lambda *_: None
        server.url = f"{'https' if name else 'http'}://127.0.0.1:{server.server_port}"
        if name:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            signed_by.issue_cert(name).configure_cert(tls)
            CLUSTERS_CA.configure_trust(tls)
            tls.verify_mode = ssl.CERT_REQUIRED if wants_certificate else ssl.CERT_NONE
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        running.callback(server.shutdown)
        return server

    with ExitStack() as running:
        yield start


@pytest.fixture
def connect(tmp_path, monkeypatch):
    CLUSTERS_CA.cert_pem.write_to_path(authority := tmp_path / "autorité.pem")
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)

    def connection(url, user=None, **cluster):
        cluster = {"server": url, "certificate-authority": str(authority)} | {
            name.replace("_", "-"): value for name, value in cluster.items()
        }
        file = write_kubeconfig(tmp_path / "kubeconfig", {k: v for k, v in cluster.items() if v})
        return Connection(with_user(file, user, file) if user else file)

    return connection


@pytest.fixture(params=[("GET", "/x"), ("POST", "/x", {"a": 1})], ids=["read", "write"])
def call(request):
    return lambda connection: connection.call(*request.param)


def test_a_server_that_the_clusters_authority_signed_is_trusted(serve, connect, call):
    assert call(connect(serve("127.0.0.1").url)) == b"{}"


@pytest.mark.parametrize(
    ("name", "signer"), [("127.0.0.1", STRANGERS_CA), ("other.test", CLUSTERS_CA)]
)
def test_a_server_with_another_signer_or_name_never_gets_the_token(
    serve, connect, call, name, signer
):
    server = serve(name, signed_by=signer)
    with pytest.raises(UnavailableError, match=r"cannot reach the cluster at \S+ \([^(]"):
        call(connect(server.url))
    assert not server.seen


def test_the_systems_authorities_count_only_if_the_kubeconfig_names_none(
    serve, connect, call, tmp_path, monkeypatch
):
    STRANGERS_CA.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    server = serve("127.0.0.1", signed_by=STRANGERS_CA)
    assert call(connect(server.url, certificate_authority=None)) == b"{}"
    with pytest.raises(UnavailableError):
        call(connect(server.url))


def test_verification_can_be_turned_off(serve, connect, call, recwarn):
    server = serve("other.test", signed_by=STRANGERS_CA)
    assert call(connect(server.url, insecure_skip_tls_verify=True)) == b"{}"


@pytest.mark.parametrize("name", ["api.test", "fd00::1"])
def test_the_certificate_is_checked_against_the_tls_server_name(serve, connect, call, name):
    server = serve(name)
    assert call(connect(server.url, tls_server_name=name)) == b"{}"
    assert server.seen[0][2]["Host"] == server.url.removeprefix("https://")
    with pytest.raises(UnavailableError):
        call(connect(server.url, tls_server_name="other.test"))


def test_a_client_certificate_is_presented(serve, connect, call, tmp_path):
    server, ours = serve("127.0.0.1", wants_certificate=True), CLUSTERS_CA.issue_cert("vcweb")
    ours.cert_chain_pems[0].write_to_path(certificate := tmp_path / "josé.pem")
    ours.private_key_pem.write_to_path(key := tmp_path / "josé.key")
    user = {"client-certificate": str(certificate), "client-key": str(key)}
    assert call(connect(server.url, user)) == b"{}"
    with pytest.raises(UnavailableError):
        call(connect(server.url))


def test_requests_go_through_the_kubeconfigs_proxy(serve, connect, call):
    server, proxy = serve(), serve()
    call(connect(server.url, proxy_url=proxy.url))
    assert ([path for _, path, *_ in proxy.seen], server.seen) == ([f"{server.url}/x"], [])


@pytest.mark.parametrize("name", [None, "127.0.0.1"], ids=["http", "https"])
def test_tls_is_tunnelled_through_a_proxy_which_gets_its_password_and_not_the_token(
    serve, connect, call, name
):
    server, proxy = serve("127.0.0.1"), serve(name)
    call(connect(server.url, {"token": "t"}, proxy_url=proxy.url.replace("//", "//u:p%40@")))
    ((method, _, to_proxy, _),), ((*_, to_server, _),) = proxy.seen, server.seen
    assert (method, to_proxy["Proxy-Authorization"]) == ("CONNECT", "Basic dTpwQA==")
    assert (to_proxy["Authorization"], to_server["Proxy-Authorization"]) == (None, None)


def test_a_socks_proxy_is_used(serve, connect, call):
    server, proxy = serve("127.0.0.1"), serve(handler=_Socks)
    assert call(connect(server.url, proxy_url=proxy.url.replace("http", "socks5"))) == b"{}"
    assert proxy.seen == [server.server_port]


def test_a_host_that_is_exempt_from_the_proxy_is_reached_directly(
    serve, connect, call, monkeypatch
):
    server, proxy = serve(), serve()
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.0/8")
    call(connect(server.url, proxy_url=proxy.url))
    assert (len(server.seen), proxy.seen) == (1, [])


@pytest.mark.parametrize(
    ("address", "path"),
    [
        ("http://{}/clusters/one/", "/clusters/one/x"),
        ("http://{}/my cluster", "/my%20cluster/x"),
        ("http://someone@{}", "/x"),
    ],
)
def test_the_servers_address_is_taken_as_people_write_it(serve, connect, call, address, path):
    server = serve()
    call(connect(address.format(host := server.url.removeprefix("http://"))))
    assert [(seen[1], seen[2]["Host"]) for seen in server.seen] == [(path, host)]


def test_an_address_without_a_scheme_is_refused_and_not_tried_in_the_clear(connect):
    with pytest.raises(InputError, match="does not start with https://"):
        connect("127.0.0.1:6443")


def test_a_token_file_may_end_in_a_newline(serve, connect, call, tmp_path):
    (file := tmp_path / "token").write_text("secret\n")
    call(connect((server := serve()).url, {"tokenFile": str(file)}))
    assert server.seen[0][2]["Authorization"] == "Bearer secret"


def test_a_request_whose_reply_is_lost_is_not_quietly_sent_again(serve, connect, call):
    server = serve()
    call(connection := connect(server.url))
    server.statuses.append(HANG_UP)
    with pytest.raises(UnavailableError):
        call(connection)
    assert len(server.seen) == 2
    assert call(connection) == b"{}"


def test_the_pause_that_the_server_asks_for_is_passed_on(serve, connect, call):
    server = serve()
    server.statuses.append(429)
    with pytest.raises(UnavailableError, match="answered 429 Too Many Requests") as raised:
        call(connect(server.url))
    assert raised.value.retry_after == 7


def test_refused_credentials_are_read_afresh_once(serve, connect, call, tmp_path):
    server = serve()
    connection = connect(server.url, {"token": "old"})
    connect(server.url, {"token": "new"})
    server.statuses += [401, 401]
    with pytest.raises(RefusedError):
        call(connection)
    assert [seen[2]["Authorization"] for seen in server.seen] == ["Bearer old", "Bearer new"]


@pytest.mark.parametrize("meanwhile", [{"tokenFile": "empty"}, {"token": ""}])
def test_a_kubeconfig_that_is_half_rewritten_makes_no_request_anonymous(
    serve, connect, call, tmp_path, meanwhile
):
    server = serve()
    connection = connect(server.url, {"token": "old"})
    (tmp_path / "empty").touch()
    with suppress(InputError):
        connect(server.url, meanwhile)
    server.statuses.append(401)
    call(connection)
    assert [seen[2]["Authorization"] for seen in server.seen] == ["Bearer old"] * 2


def test_an_empty_token_file_is_refused(connect, tmp_path):
    (tmp_path / "empty").touch()
    with pytest.raises(InputError, match="gives no token"):
        connect("https://127.0.0.1:1", {"tokenFile": "empty"})


def test_whom_to_act_as_is_sent_in_utf_8_with_a_header_for_each_value(serve, connect, call):
    server, extra = serve("127.0.0.1"), {"example.org/why": ["a", "b"]}
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["x,y", "z"], "as-user-extra": extra}
    call(connect(server.url, user | {"token": "t"}))
    assert sorted(each for each in server.seen[0][2].items() if "Impersonate" in each[0]) == [
        ("Impersonate-Extra-example.org%2Fwhy", "a"),
        ("Impersonate-Extra-example.org%2Fwhy", "b"),
        ("Impersonate-Group", "x,y"),
        ("Impersonate-Group", "z"),
        ("Impersonate-Uid", "7"),
        ("Impersonate-User", "zoë".encode().decode("latin-1")),
    ]


@pytest.mark.parametrize(
    ("user", "reason"),
    [
        ({"as-groups": ["g"]}, "need a user in `as`"),
        ({"as": "a", "as-groups": "g"}, "as-groups"),
        ({"as": " "}, "blank"),
        ({"as": "a\nb"}, "control character"),
        ({"exec": {"command": "x"}}, "exec plugin is malformed.*apiVersion"),
    ],
)
def test_a_user_that_cannot_be_honoured_is_refused(connect, user, reason):
    with pytest.raises(InputError, match=reason):
        connect("https://127.0.0.1:1", user)


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


def tokens(server):
    return [seen[2]["Authorization"] for seen in server.seen]


def succeeds_soon(request):
    return eventually(lambda: succeeds(request), 20)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo hunter2; echo try later >&2; exit 3", "failed with status 3"),
        ("echo hunter2", "printed no ExecCredential"),
        (printing({}), "neither a token nor a certificate"),
        (printing({"token": "hunter2"}).replace("/v1", "/v0"), "does not answer in"),
    ],
)
def test_while_a_plugin_fails_nothing_is_sent_and_afterwards_its_token_is(
    serve, connect, call, plugin, caplog, script, reason
):
    server = serve()
    plugin.does(script)
    connection = connect(server.url, plugin.user)
    with pytest.raises(UnavailableError, match=reason) as raised:
        call(connection)
    assert "hunter2" not in f"{raised.value} {caplog.text}"
    assert ("try later" in caplog.text) == ("try later" in script)
    plugin.issues(token="t")
    succeeds_soon(lambda: call(connection))
    assert tokens(server) == ["Bearer t"]


def test_a_plugin_that_is_not_installed_is_named(serve, connect, call, plugin):
    with pytest.raises(UnavailableError, match=r"plugin ./plugin cannot be run \(No such file"):
        call(connect(serve().url, plugin.user))


def test_a_plugin_that_hangs_is_ended_with_its_children(serve, connect, plugin, monkeypatch):
    monkeypatch.setattr("vcweb.cluster.kubernetes.exec_plugin.TIMEOUT_S", 1)
    os.mkfifo(pipe := plugin.folder / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as reader:
        plugin.does("sleep 100 > pipe & wait")
        with pytest.raises(UnavailableError, match="did not answer within 1 s"):
            connect(serve().url, plugin.user).call("GET", "/x")
        assert eventually(lambda: reader.read() == b"", 20)  # no process holds its other end


def test_a_token_is_used_while_its_renewal_hangs(serve, connect, plugin, monkeypatch):
    server, later = serve(), time.time() + 3400
    plugin.issues(token="old", seconds=3600)
    (connection := connect(server.url, plugin.user)).call("GET", "/x")
    plugin.does(f"while [ ! -e go ]; do sleep 0.05; done; {printing({'token': 'new'})}")
    monkeypatch.setattr(time, "time", lambda: later)
    eventually(lambda: connection.call("GET", "/x") and plugin.runs == 2)
    assert set(tokens(server)) == {"Bearer old"}
    (plugin.folder / "go").touch()
    eventually(lambda: connection.call("GET", "/x") and tokens(server)[-1] == "Bearer new")


def test_many_threads_share_one_run_of_a_plugin(serve, connect, call, plugin):
    server = serve()
    plugin.issues(token="t")
    connection = connect(server.url, plugin.user)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(call, [connection] * 4))
    assert (plugin.runs, tokens(server)) == (1, ["Bearer t"] * 4)


def test_a_certificate_from_a_plugin_is_presented_and_replaced_when_it_expires(
    serve, connect, call, plugin, monkeypatch
):
    monkeypatch.setattr("vcweb.cluster.kubernetes.exec_plugin._SHORTEST_LIFE_S", 0.5)
    server = serve("127.0.0.1", wants_certificate=True)

    def issue(authority, seconds):
        ours = authority.issue_cert("vcweb")
        plugin.issues(
            clientCertificateData=ours.cert_chain_pems[0].bytes().decode(),
            clientKeyData=ours.private_key_pem.bytes().decode(),
            seconds=seconds,
        )

    issue(STRANGERS_CA, 0)
    connection = connect(server.url, plugin.user)
    assert not succeeds(lambda: call(connection))
    issue(CLUSTERS_CA, 3600)
    assert succeeds_soon(lambda: call(connection))


def test_a_plugin_gets_its_arguments_and_variables_and_the_clusters_details(serve, connect, plugin):
    server = serve()
    plugin.does(
        f'echo "[\\"$1 $WHO\\", $KUBERNETES_EXEC_INFO]" > given; {printing({"token": "t"})}'
    )
    stanza = {"args": ["a"], "env": [{"name": "WHO", "value": "b"}], "provideClusterInfo": True}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "c"}}]
    user = {"exec": plugin.user["exec"] | stanza}
    connect(server.url, user, extensions=extensions).call("GET", "/x")
    words, asked = json.loads((plugin.folder / "given").read_text())
    cluster = asked["spec"]["cluster"]
    assert (words, cluster["server"], cluster["config"]) == ("a b", server.url, {"audience": "c"})


def test_writes_of_any_method_and_size_share_one_connection(serve, connect):
    server, large = serve("127.0.0.1"), {"text": "é" * 1_000_000}
    connection = connect(server.url)
    server.statuses.append(409)
    with pytest.raises(ConflictError):
        connection.call("POST", "/a", large)
    connection.call("PATCH", "/b", {}, content_type="application/merge-patch+json")
    connection.call("DELETE", "/c", {"a": 1}, query={"dryRun": "All"})
    assert [(m, path, h["Content-Type"], len(body)) for m, path, h, body in server.seen] == [
        ("POST", "/a", "application/json", 2_000_011),
        ("PATCH", "/b", "application/merge-patch+json", 2),
        ("DELETE", "/c?dryRun=All", "application/json", 7),
    ]
    assert len(server.ports) == 1
