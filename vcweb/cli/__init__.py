"""The `vcweb` command. Exit status: 0 done, 1 input refused, 2 wrong usage."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from scheduler_core.errors import InputError
from vcweb.cli.parser import COMMANDS, build_parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    os.environ["DJANGO_SETTINGS_MODULE"] = "vcweb.settings"
    if words and words[0] not in COMMANDS and _is_djangos(words[0]):
        from django.core.management import execute_from_command_line

        execute_from_command_line(["vcweb", *words])
        return 0
    options = build_parser().parse_args(words)
    # Settings are read from the environment as Django loads, so that comes after this.
    if getattr(options, "data_dir", None):
        os.environ["VCWEB_DATA_DIR"] = str(options.data_dir)
    try:
        # Imported only now, so that each command loads no more than it needs.
        import_module(f"vcweb.cli.{options.command}").run(options)
    except InputError as error:
        for line in str(error).splitlines():
            print(f"vcweb: {line}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # as in `vcweb simulate | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    return 0


def _is_djangos(word: str) -> bool:
    if word.startswith("-"):
        return False
    import django
    from django.core.management import get_commands

    django.setup()
    return word in get_commands()
