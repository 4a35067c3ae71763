"""`vcweb serve`, to observe or to schedule."""

from argparse import Namespace

from vcweb.cli.joining import WorkerSetup
from vcweb.cli.listener import listening
from vcweb.cli.server import serve
from vcweb.config.data_folder import DataFolder


def run(options: Namespace) -> None:
    joining = WorkerSetup(options)
    with listening(options.host, options.port) as listener:
        joining.connect()  # so that a bad kubeconfig leaves no folder behind
        with DataFolder.configured().claimed("serve"):
            cluster, configuration = joining.join()
            mode = "schedule" if options.schedule else "observe"
            metrics = None if options.schedule else options.volcano_metrics
            serve(listener, cluster, configuration, mode, metrics)
