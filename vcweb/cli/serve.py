"""`vcweb serve --schedule`."""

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


def run(options: Namespace) -> None:
    if options.scheduler_conf and options.scheduler_configmap:
        raise InputError("--scheduler-conf and --scheduler-configmap are both set; give only one")
    configuration = load_configuration(options.scheduler_conf)
    with listening(options) as listener:
        connection = Connection(options.kubeconfig)
        with DataFolder.configured().claimed("serve"):
            check_cluster(connection)
            cluster = Kubernetes(connection)
            if key := options.scheduler_configmap:
                configuration = Configuration(
                    f"ConfigMap {key}", partial(_config_map, cluster, key)
                )
            serve(listener, cluster, configuration, "schedule")


def _config_map(cluster: Kubernetes, key: str) -> bytes:
    """Only its data, so that a change to its metadata is no change."""
    data = cluster.get(Kind.CONFIG_MAP, key).get("data", {})
    return msgspec.json.encode(Kind.CONFIG_MAP.document(key, data=data))
