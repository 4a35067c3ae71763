"""`vcweb webhook`: it refuses mistakes as they are submitted."""

import logging.config
from argparse import Namespace

import uvicorn

from scheduler_core.admission.names import is_qualified_name
from scheduler_core.errors import InputError
from scheduler_core.webhook.request import Settings
from vcweb.cli.listener import listening
from vcweb.cluster.kubernetes.adapter import Kubernetes
from vcweb.cluster.kubernetes.connection import Connection
from vcweb.cluster.kubernetes.watch import Reflectors
from vcweb.config.environment import log_formatter, owner_label
from vcweb.webhook.application import Application
from vcweb.webhook.certificate import Certificate
from vcweb.webhook.cluster_view import KINDS, WatchedCluster

log = logging.getLogger(__name__)

_OWN_USERS = ("system:serviceaccount:vcweb:worker", "system:serviceaccount:vcweb:web")
_CONTROLLERS = ("system:serviceaccount:*", "system:kube-controller-manager")
_IDLE_S = 120  # longer than the API server keeps a connection, so that it is the one to close it


def run(options: Namespace) -> None:
    label = owner_label() if options.set_owner else ""
    if label and not is_qualified_name(label):
        raise InputError(f"VCWEB_OWNER_LABEL is {label!r}; use a label's key, such as vcweb/owner")
    settings = Settings(options.own_users or _OWN_USERS, label, options.controllers or _CONTROLLERS)
    certificate = Certificate(options.tls_cert, options.tls_key)
    _set_up_logging()
    with listening(options.host, options.port) as listener:
        connection = Connection(options.kubeconfig)
        cluster = WatchedCluster(Kubernetes(connection))
        watch = Reflectors(connection, cluster.receive, KINDS)
        config = uvicorn.Config(
            Application(settings, cluster, lambda: watch.current),
            interface="asgi3",
            lifespan="off",
            ws="none",
            ssl_certfile=options.tls_cert,
            ssl_keyfile=options.tls_key,
            timeout_keep_alive=_IDLE_S,
            timeout_graceful_shutdown=5,
            log_config=None,
            access_log=False,
            proxy_headers=False,
        )
        config.load()
        assert config.ssl
        certificate.serve_with(config.ssl)
        log.info("The webhook listens on %s port %s", *listener.getsockname()[:2])
        try:
            uvicorn.Server(config).run([listener])
        finally:
            watch.stop()


def _set_up_logging() -> None:
    logging.config.dictConfig(
        {
            "version": 1,
            "disable_existing_loggers": False,
            "formatters": {"chosen": {"()": log_formatter()}},
            "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "chosen"}},
            "root": {"handlers": ["stderr"], "level": "WARNING"},
            "loggers": {"vcweb": {"level": "INFO"}},
        }
    )
