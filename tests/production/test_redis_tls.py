"""`rediss://`, against a real Redis."""

from urllib.parse import quote

import pytest
import trustme
from kombu.exceptions import OperationalError

from scheduler_core.errors import InputError
from tests.support.builders import node, queue
from tests.support.processes import eventually
from tests.support.stores import redis_server
from vcweb.config import environment
from vcweb.engine.broker import celery_app
from vcweb.engine.relay import redis_fault

AUTHORITY = trustme.CA()


@pytest.fixture
def authority(tmp_path):
    AUTHORITY.cert_pem.write_to_path(file := tmp_path / "our authority.pem")
    return file


@pytest.fixture
def send_a_task(monkeypatch):
    def send(url):
        monkeypatch.setenv("VCWEB_REDIS_URL", url)
        app = celery_app("tests", prompt=False)
        with app.connection_for_write() as connection:  # a pool would keep the first TLS options
            app.send_task("anything", connection=connection)

    return send


@pytest.mark.parametrize(
    ("signer", "name"), [(trustme.CA(), "127.0.0.1"), (AUTHORITY, "other.test")]
)
def test_a_redis_with_another_signer_or_name_gets_no_task_unless_checks_are_off(
    tmp_path, authority, send_a_task, monkeypatch, signer, name
):
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    with redis_server(tmp_path, signer.issue_cert(name)) as redis:
        with pytest.raises(OperationalError, match="CERTIFICATE_VERIFY_FAILED"):
            send_a_task(redis.tls_url)
        assert (redis_fault(), redis.client.keys()) == ("its certificate is not trusted", [])
        send_a_task(f"{redis.tls_url}?ssl_cert_reqs=CERT_NONE")
        assert (redis_fault(), redis.client.llen("vcweb:tests")) == ("", 1)


def test_previews_cross_a_redis_whose_authority_is_named(install, plane, tmp_path, authority):
    (folder := tmp_path / "tls").mkdir()
    with redis_server(folder, AUTHORITY.issue_cert("127.0.0.1")) as redis:
        url = f"{redis.tls_url}?ssl_ca_certs={quote(str(authority))}"
        install.variables["VCWEB_REDIS_URL"] = url
        plane.add(node("n1"), queue("ml"))
        web, _ = install.web(), install.worker("--schedule")
        token = install.command("token", "admin").stdout.strip()
        eventually(lambda: web.answers("/readyz"))
        reply = web.request("POST", "/api/v1/queues/ml/preview/", token, json={"weight": 2})
        assert reply.status == 200


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("rediss://:hunter2@host?ssl_cert_reqs=requried", "use required or none"),
        ("rediss://:hunter2@host?ssl_ca_certs=/no/such/file", "ssl_ca_certs that cannot be read"),
        ("redis://:hunter2@host?ssl_cert_reqs=required", "start it with rediss://"),
    ],
)
def test_tls_options_that_cannot_work_are_refused_without_the_password(monkeypatch, url, advice):
    monkeypatch.setenv("VCWEB_REDIS_URL", url)
    with pytest.raises(InputError, match=f"VCWEB_REDIS_URL .*{advice}") as raised:
        environment.redis_url()
    assert "hunter2" not in str(raised.value)
