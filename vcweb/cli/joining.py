"""The cluster and the configuration that `serve` and `worker` start with."""

from argparse import Namespace
from functools import partial

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.kinds import Kind
from vcweb.cli.inputs import load_configuration
from vcweb.cluster.kubernetes.adapter import Kubernetes
from vcweb.cluster.kubernetes.connection import Connection
from vcweb.cluster.kubernetes.preflight import check_cluster
from vcweb.engine.reloading import Configuration

VOLCANOS_CONFIG_MAP = "volcano-system/volcano-scheduler-configmap"


def starting_configuration(options: Namespace) -> Configuration:
    if options.scheduler_conf and options.scheduler_configmap:
        raise InputError("--scheduler-conf and --scheduler-configmap are both set; give only one")
    return load_configuration(options.scheduler_conf)


def join_cluster(
    connection: Connection, options: Namespace, configuration: Configuration
) -> tuple[Kubernetes, Configuration]:
    """The configuration is the one given, unless the cluster has the one to follow."""
    check_cluster(connection, scheduling=options.schedule)
    cluster, key = Kubernetes(connection), options.scheduler_configmap
    if key or not (options.schedule or options.scheduler_conf):
        fetch = partial(_config_map, cluster, key := key or VOLCANOS_CONFIG_MAP)
        configuration = Configuration(f"ConfigMap {key}", fetch, optional=not options.schedule)
    return cluster, configuration


def _config_map(cluster: Kubernetes, key: str) -> bytes:
    """Only its data, so that a change to its metadata is no change."""
    data = cluster.get(Kind.CONFIG_MAP, key).get("data", {})
    return msgspec.json.encode(Kind.CONFIG_MAP.document(key, data=data))
