"""`vcweb serve`, to observe or to schedule."""

from argparse import Namespace
from functools import partial

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.kinds import Kind
from vcweb.cli.inputs import load_configuration
from vcweb.cli.server import listening, serve
from vcweb.cluster.kubernetes.adapter import Kubernetes
from vcweb.cluster.kubernetes.connection import Connection
from vcweb.cluster.kubernetes.preflight import check_cluster
from vcweb.data_folder import DataFolder
from vcweb.engine.reloading import Configuration

VOLCANOS_CONFIG_MAP = "volcano-system/volcano-scheduler-configmap"


def run(options: Namespace) -> None:
    if options.scheduler_conf and options.scheduler_configmap:
        raise InputError("--scheduler-conf and --scheduler-configmap are both set; give only one")
    configuration = load_configuration(options.scheduler_conf)
    with listening(options) as listener:
        connection = Connection(options.kubeconfig)
        with DataFolder.configured().claimed("serve"):
            check_cluster(connection, scheduling=options.schedule)
            cluster, key = Kubernetes(connection), options.scheduler_configmap
            if key or not (options.schedule or options.scheduler_conf):
                fetch = partial(_config_map, cluster, key := key or VOLCANOS_CONFIG_MAP)
                configuration = Configuration(
                    f"ConfigMap {key}", fetch, optional=not options.schedule
                )
            mode = "schedule" if options.schedule else "observe"
            metrics = None if options.schedule else options.volcano_metrics
            serve(listener, cluster, configuration, mode, metrics)


def _config_map(cluster: Kubernetes, key: str) -> bytes:
    """Only its data, so that a change to its metadata is no change."""
    data = cluster.get(Kind.CONFIG_MAP, key).get("data", {})
    return msgspec.json.encode(Kind.CONFIG_MAP.document(key, data=data))
