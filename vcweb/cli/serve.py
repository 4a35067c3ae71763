"""`vcweb serve --schedule`."""

from argparse import Namespace

from vcweb.cli.inputs import load_policy
from vcweb.cli.server import listening, serve
from vcweb.cluster.kubernetes.adapter import Kubernetes
from vcweb.cluster.kubernetes.connection import Connection
from vcweb.cluster.kubernetes.preflight import check_cluster
from vcweb.data_folder import DataFolder


def run(options: Namespace) -> None:
    policy = load_policy(options.scheduler_conf)
    with listening(options) as listener:
        connection = Connection(options.kubeconfig)
        with DataFolder.configured().claimed("serve"):
            check_cluster(connection)
            serve(listener, Kubernetes(connection), policy, "schedule")
