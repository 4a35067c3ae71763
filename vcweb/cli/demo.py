"""`vcweb demo`."""

import os
import tempfile
from argparse import Namespace
from contextlib import ExitStack

from scheduler_core.configuration import RECOMMENDED_CONFIGURATION
from vcweb.cli.inputs import load_configuration, load_manifests, note
from vcweb.cli.listener import listening
from vcweb.cli.server import serve
from vcweb.cluster.demo import Demo
from vcweb.config.data_folder import DataFolder
from vcweb.engine.reloading import Configuration


def run(options: Namespace) -> None:
    if options.scheduler_conf:
        configuration = load_configuration(options.scheduler_conf)
    else:
        configuration = Configuration("the recommended one", lambda: RECOMMENDED_CONFIGURATION)
    manifests = load_manifests(options.files) if options.files else []
    with ExitStack() as stack:
        listener = stack.enter_context(listening(options.host, options.port))
        if not os.environ.get("VCWEB_DATA_DIR"):
            temporary = tempfile.TemporaryDirectory(
                prefix="vcweb-demo-", ignore_cleanup_errors=True
            )
            os.environ["VCWEB_DATA_DIR"] = stack.enter_context(temporary)
        folder = DataFolder.configured()
        stack.enter_context(folder.claimed("demo"))
        demo = Demo(folder.saved_cluster, manifests)
        for text in demo.notes:
            note(text)
        stack.enter_context(demo.living())
        serve(listener, demo.cluster, configuration, "demo")
