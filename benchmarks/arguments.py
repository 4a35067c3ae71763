"""The command line of a benchmark, whose help is its module's docstring."""

from argparse import ArgumentParser, ArgumentTypeError, RawTextHelpFormatter
from collections.abc import Collection
from pathlib import Path


def parser_for(docstring: str | None, cases: Collection[str] = ()) -> ArgumentParser:
    def case(name: str) -> str:  # `choices` would refuse the empty list
        if name not in cases:
            raise ArgumentTypeError(f"{name!r} is not one of {', '.join(cases)}")
        return name

    parser = ArgumentParser(description=docstring, formatter_class=RawTextHelpFormatter)
    if cases:
        parser.add_argument("cases", nargs="*", type=case, metavar="CASE", help=", ".join(cases))
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError("give 1 or more")
    return int(text)


def existing(text: str) -> Path:
    if not Path(text).exists():
        raise ArgumentTypeError(f"{text} does not exist")
    return Path(text)
