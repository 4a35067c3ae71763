"""An AdmissionReview's request, and what the webhook needs to know to answer it."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol

from scheduler_core.objects.kinds import Kind, kind_of
from scheduler_core.objects.pod_group import PodGroup
from scheduler_core.objects.wire import Json, Wire, dig
from scheduler_core.state.queues import QueueLedger


class _User(Wire, frozen=True):
    username: str = ""


class Request(Wire, frozen=True):
    """`object` is None in a deletion, and `old_object` in a creation."""

    uid: str
    namespace: str = ""
    user_info: _User = _User()
    object: Json | None = None
    old_object: Json | None = None

    @property
    def kind(self) -> Kind | None:
        return kind_of(self.object or self.old_object or {})

    @property
    def changes_the_spec(self) -> bool:
        return self.old_object is None or dig(self.object, "spec") != self.old_object.get("spec")

    def is_by(self, users: Sequence[str]) -> bool:
        """Whether its user matches one of these names or globs."""
        return any(fnmatchcase(self.user_info.username, each) for each in users)


class Settings(NamedTuple):
    """Users are names or globs."""

    own_users: Sequence[str]  # vcweb's accounts, whose writes pass untouched
    owner_label: str = ""  # to set to the user who asks. With "", owners are taken on trust
    controllers: Sequence[str] = ()  # who may hand an owner down to the objects that they make


class ClusterView(Protocol):
    """What the webhook knows of the cluster. Those that ask it may raise a `ClusterError`."""

    def default_queue(self, namespace: str) -> str:
        """The queue for a namespace's workloads that name none, or the default one."""

    def queues(self) -> QueueLedger:
        """The queues as the watch last showed them."""

    def ask_for_queues(self) -> QueueLedger:
        """The queues as the API server has them now."""

    def ask_for_groups(self) -> Sequence[PodGroup]:
        """Every PodGroup."""
