"""The `vcweb` command. Exit status: 0 done, 1 input refused, 2 wrong usage."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from scheduler_core.errors import InputError
from vcweb.cli.client_flags import JOB_ACTIONS
from vcweb.cli.parser import COMMANDS, build_parser
from vcweb.config.collector import collect_rarely


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    os.environ["DJANGO_SETTINGS_MODULE"] = "vcweb.settings"
    # No array here is worth a second thread, and NumPy's would spin while the rest is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        _run(words)
    except InputError as error:
        for line in str(error).splitlines():
            print(f"vcweb: {line}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `vcweb simulate | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0


def _run(words: list[str]) -> None:
    if words and _is_djangos(*words):
        from django.core.management import execute_from_command_line

        execute_from_command_line(["vcweb", *words])
        return
    options = build_parser().parse_args(words)
    # Settings are read from the environment as Django loads, so that comes after this.
    if folder := getattr(options, "data_dir", None):
        os.environ["VCWEB_DATA_DIR"] = str(folder)
    if folder or options.command in ("demo", "serve"):
        # So that a demo can never write into production's stores.
        os.environ.pop("VCWEB_DATABASE_URL", None)
        os.environ.pop("VCWEB_REDIS_URL", None)
    collect_rarely()
    # Imported only now, so that each command loads no more than it needs.
    module = "job_actions" if options.command in JOB_ACTIONS else options.command
    import_module(f"vcweb.cli.{module}").run(options)


def _is_djangos(word: str, *rest: str) -> bool:
    if word == "migrate":  # with arguments, or on a data folder, it is Django's own
        return bool(rest) or not os.environ.get("VCWEB_DATABASE_URL", "").strip()
    if word in COMMANDS or word.startswith("-"):
        return False
    import django
    from django.core.management import get_commands

    django.setup()
    return word in get_commands()
