"""`vcweb serve`, to observe or to schedule."""

from argparse import Namespace

from vcweb.cli.joining import join_cluster, starting_configuration
from vcweb.cli.listener import listening
from vcweb.cli.server import serve
from vcweb.cluster.kubernetes.connection import Connection
from vcweb.data_folder import DataFolder


def run(options: Namespace) -> None:
    configuration = starting_configuration(options)
    with listening(options.host, options.port) as listener:
        connection = Connection(options.kubeconfig)
        with DataFolder.configured().claimed("serve"):
            cluster, configuration = join_cluster(connection, options, configuration)
            mode = "schedule" if options.schedule else "observe"
            metrics = None if options.schedule else options.volcano_metrics
            serve(listener, cluster, configuration, mode, metrics)
