"""`vcweb explain`: why a job waits, or what became of it."""

from argparse import Namespace
from contextlib import suppress

from scheduler_core.errors import InputError
from scheduler_core.objects.wire import Json
from vcweb.cli.client import Api, MissingError, api_at
from vcweb.cli.terminal import print_json


def run(options: Namespace) -> None:
    with api_at(options) as api:
        answer = _explanation(api, options.key)
    if options.output == "json":
        print_json(answer)
    else:
        print(answer["text"])


def _explanation(api: Api, key: str) -> Json:
    """A Volcano Job and another workload may share a name. The one that waits is meant."""
    answers: list[Json] = []
    for kind in ("jobs", "pod-groups"):
        with suppress(MissingError):
            answers.append(api.get(f"{kind}/{key}/explanation/"))
    if answers:
        return next((each for each in answers if each["verdict"]), answers[0])
    try:
        timeline = list(api.rows(f"pod-groups/{key}/timeline/"))
    except MissingError:
        raise InputError(
            f"there is no Job, workload or pod {key} that you may see; check its name"
        ) from None
    lines = (f"{each['at'][:19].replace('T', ' ')} UTC  {each['text']}" for each in timeline[::-1])
    text = "\n".join([f"{key} is no longer in the cluster. What became of it:", *lines])
    return {"text": text, "gone": True, "timeline": timeline}
