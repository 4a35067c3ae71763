"""The Celery task. It starts a process, since a thread would take turns with the sessions."""

import subprocess
import sys

from django.db import connection

from vcweb.engine.broker import celery_app
from vcweb.mirror.history import REPLAY_SILENT_S, Replay

app = celery_app("replays", prompt=False)


@app.task(name="vcweb.replay", expires=REPLAY_SILENT_S)
def run_replay(number: int) -> None:
    argv = [sys.executable, "-m", "vcweb.replays", str(int(number))]
    # In a session of its own, or Ctrl-C in a terminal would give it a traceback.
    if status := subprocess.run(argv, stdin=subprocess.DEVNULL, start_new_session=True).returncode:
        error = f"Its process ended with the status {status}; the worker's log says why."
        Replay.objects.filter(pk=number).update(error=error)
        connection.close()
