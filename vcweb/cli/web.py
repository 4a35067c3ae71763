"""`vcweb web`: the pages and the API. It starts whatever is down, so that it can say so."""

import logging
from argparse import Namespace

import django
from django.conf import settings

from scheduler_core.errors import ClusterError, UnavailableError
from vcweb.cli.database import require_shared_stores
from vcweb.cli.listener import address_of, listening, serve_pages
from vcweb.cli.migrate import migrate_now_or_later
from vcweb.cluster import connected
from vcweb.cluster.kubernetes.adapter import Kubernetes
from vcweb.cluster.kubernetes.connection import Connection
from vcweb.config.collector import collect_rarely
from vcweb.engine.snapshots import Snapshot, snapshots_from

log = logging.getLogger(__name__)


def run(options: Namespace) -> None:
    require_shared_stores()
    with listening(options.host, options.port) as listener:
        cluster = Kubernetes(Connection(options.kubeconfig))
        django.setup()
        from vcweb.engine.relay import redis_fault
        from vcweb.http.health import checking

        def cluster_fault() -> str:
            try:
                cluster.ping()
            except ClusterError as error:
                log.warning("Could not list queues: %s", error)
                return "it does not answer, or refuses to list queues"
            return ""

        if settings.MIGRATE_ON_START:
            migrate_now_or_later()
        collect_rarely()
        with (
            connected(cluster),
            snapshots_from(_the_leaders_snapshot),
            checking({"redis": redis_fault, "cluster": cluster_fault}),
        ):
            log.info("vcweb is at %s", address_of(listener))
            serve_pages(listener)


def _the_leaders_snapshot() -> Snapshot:
    from vcweb.engine.relay import snapshot_of
    from vcweb.mirror.models import ClusterStatus

    if not (leader := ClusterStatus.objects.values_list("leader", flat=True).first()):
        raise UnavailableError("no session has run yet")
    return snapshot_of(leader)
