"""What the scheduler is told about the cluster."""

from collections.abc import Sequence

import msgspec

from scheduler_core.objects.kinds import Kind, Record


class Put(msgspec.Struct, frozen=True):
    kind: Kind
    record: Record


class Gone(msgspec.Struct, frozen=True):
    kind: Kind
    key: str


class Listed(msgspec.Struct, frozen=True):
    """Every object of a kind. Whatever is not among them has been deleted."""

    kind: Kind
    records: Sequence[Record]


class Resumed(msgspec.Struct, frozen=True):
    """A watch that had broken has passed on all that it missed."""

    kind: Kind


class BindRefused(msgspec.Struct, frozen=True):
    """The bind certainly did not happen, so its room is free again."""

    key: str
    uid: str
    message: str = ""  # empty if it was never sent, and may be decided again at once


class ClaimRefused(msgspec.Struct, frozen=True):
    """The cluster would not let this version of a ResourceClaim be written."""

    key: str
    version: str
    message: str


class CreateRefused(msgspec.Struct, frozen=True):
    """The cluster would not make something that a Job or a workflow needs."""

    owner: str
    message: str
    task: str = ""  # if it is one of a Job's pods


class SecretExists(msgspec.Struct, frozen=True):
    """A Job's Secret exists already. It may be that of an earlier Job, and about to go."""

    job: str


Change = Put | Gone | Listed | Resumed | BindRefused | ClaimRefused | CreateRefused | SecretExists
