"""Reads the values of flags."""

import math
import re
from argparse import ArgumentTypeError

DATA_DIR_HELP = "the server's database and secret key (default: ~/.local/share/vcweb)"


def port(text: str) -> int:
    if not text.strip().isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port; use a number up to 65535")
    return int(text)


def columns(text: str) -> dict[str, str]:
    meanings = ("submit", "duration", "gpus", "queue", "estimate", "model", "owner", "start", "end")
    # A heading may hold a comma.
    pairs = [each.partition("=") for each in re.split(r",(?=[^,=]*=)", text.strip(" ,"))]
    columns = {meaning.strip().lower(): heading.strip() for meaning, _, heading in pairs}
    if len(columns) < len(pairs) or not all(m in meanings and h for m, h in columns.items()):
        raise ArgumentTypeError(
            f"write MEANING=HEADING, once each, for any of {', '.join(meanings)}"
        )
    return columns


def factor(text: str) -> float:
    number = text.strip().lower().removesuffix("x").replace(",", ".")
    if not re.fullmatch(r"[0-9]*\.?[0-9]+", number) or not 0 < float(number) < math.inf:
        raise ArgumentTypeError(f"{text!r} is no factor; 1 is exact, and 3 overstates threefold")
    return float(number)


def key(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]+/[a-z0-9.-]+", text.strip()):
        raise ArgumentTypeError(f"{text!r} is not NAMESPACE/NAME; write one such as default/train")
    return text.strip()


def url(text: str) -> str:
    if not re.fullmatch(r"https?://\S+", text.strip()):
        raise ArgumentTypeError(f"{text!r} is not an address; start it with http:// or https://")
    return text.strip()
