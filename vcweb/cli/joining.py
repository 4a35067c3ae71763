"""The cluster and the configuration that `serve`, `worker` and `doctor` start with."""

from argparse import Namespace
from functools import cache, partial

import msgspec

from scheduler_core.errors import InputError
from scheduler_core.objects.kinds import Kind
from vcweb.cli.inputs import load_configuration
from vcweb.cluster.kubernetes.adapter import Kubernetes
from vcweb.cluster.kubernetes.connection import Connection
from vcweb.cluster.kubernetes.preflight import check_cluster
from vcweb.config.environment import lease_namespace
from vcweb.engine.last_good import LastGood
from vcweb.engine.reloading import Configuration

VOLCANOS_CONFIG_MAP = "volcano-system/volcano-scheduler-configmap"


class WorkerSetup:
    """Reads a configuration file first, so that a mistake in it is named before anything else."""

    def __init__(self, options: Namespace) -> None:
        if options.scheduler_conf and options.scheduler_configmap:
            raise InputError(
                "--scheduler-conf and --scheduler-configmap are both set; give only one"
            )
        self._options = options
        self.connect = cache(partial(Connection, options.kubeconfig))
        file = options.scheduler_conf
        self._from_file = load_configuration(file, file and self._last_good(str(file.absolute())))

    def join(self) -> tuple[Kubernetes, Configuration]:
        check_cluster(self.connect(), scheduling=self._options.schedule)
        return self._cluster(), self.configuration()

    def configuration(self, *, must_exist: bool = False) -> Configuration:
        """The file's, unless the cluster has the one to follow."""
        options, key = self._options, self._options.scheduler_configmap
        if not key and (options.schedule or options.scheduler_conf):
            return self._from_file
        key = key or VOLCANOS_CONFIG_MAP
        return Configuration(
            source := f"ConfigMap {key}",
            partial(_config_map, self._cluster(), key),
            optional=not (options.schedule or must_exist),
            last_good=self._last_good(source),
        )

    def _cluster(self) -> Kubernetes:
        return Kubernetes(self.connect())

    def _last_good(self, source: str) -> LastGood | None:
        """An observer has none, since it writes nothing."""
        return (
            LastGood(self._cluster, lease_namespace(), source) if self._options.schedule else None
        )


def _config_map(cluster: Kubernetes, key: str) -> bytes:
    """Only its data, so that a change to its metadata is no change."""
    data = cluster.get(Kind.CONFIG_MAP, key).get("data", {})
    return msgspec.json.encode(Kind.CONFIG_MAP.document(key, data=data))
