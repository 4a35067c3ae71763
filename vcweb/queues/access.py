"""Who may see and change what. A role on a queue reaches every queue below it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeVar

from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.db.models import Case, F, Q, QuerySet, Value, When

from scheduler_core.admission.owners import owner_label_for
from scheduler_core.objects.queue import ROOT
from vcweb.accounts.models import Role
from vcweb.mirror.history import Change
from vcweb.mirror.models import Eviction, Queue, Workflow
from vcweb.mirror.tree import lineage

Actor = AbstractBaseUser | AnonymousUser
Rows = TypeVar("Rows", bound=QuerySet[Any])


class Access:
    """Good for one request."""

    def __init__(self, user: Actor) -> None:
        self.user = user
        roles = list(Role.objects.filter(user_id=user.pk)) if user.is_active else []
        named = any(role.kind == Role.Kind.OPERATOR for role in roles)
        self.is_operator = named or (user.is_active and getattr(user, "is_superuser", False))
        self.own = {role.queue for role in roles if role.queue}
        self.managed = {role.queue for role in roles if role.kind == Role.Kind.MANAGER}
        self.sees_all = self.is_operator or ROOT in self.own

    @cached_property
    def _parents(self) -> dict[str, str]:
        return dict(Queue.objects.values_list("name", "parent"))

    @cached_property
    def mine(self) -> set[str]:
        """The queues in which it has a role."""
        known = self._parents if self.own else ()
        return self.own | {q for q in known if not self.own.isdisjoint(lineage(q, self._parents))}

    @property
    def owner_label(self) -> str:
        """The value of the owner label that stands for this person."""
        return owner_label_for(self.user.get_username())

    def sees(self, queue: str) -> bool:
        """Its jobs and their owners. Everyone sees its totals."""
        return self.sees_all or queue in self.mine

    def only_seen(self, rows: Rows) -> Rows:
        return rows if self.sees_all else rows.filter(queue__in=self.mine)

    def steps(self, workflow: Workflow) -> list[dict[str, Any]]:
        """A JobFlow's steps may be in several queues. Of one that is not seen, no Job is named."""
        return [
            step if self.sees(step["queue"] or workflow.queue) else step | {"job": "", "note": ""}
            for step in workflow.steps
        ]

    def evictions(self) -> QuerySet[Any]:
        """Those with a side in its queues, with `victim` and `winner` empty where they are not."""
        if self.sees_all:
            return Eviction.objects.annotate(victim=F("group"), winner=F("for_group"))
        lost, won = Q(queue__in=self.mine), Q(for_queue__in=self.mine)
        return Eviction.objects.filter(lost | won).annotate(
            victim=Case(When(lost, then=F("group")), default=Value("")),
            winner=Case(When(won, then=F("for_group")), default=Value("")),
        )

    def changes(self) -> QuerySet[Change]:
        """An action on a job is hidden as the job is."""
        if self.sees_all:
            return Change.objects.all()
        return Change.objects.filter(~Q(kind=Change.Kind.JOB) | Q(queue__in=self.mine))

    @property
    def writes_any(self) -> bool:
        return self.is_operator or bool(self.managed)

    def divides(self, queue: str, parents: Mapping[str, str] | None = None) -> bool:
        """It may create, edit and delete the children of this queue."""
        if self.is_operator or not self.managed:
            return self.is_operator
        return not self.managed.isdisjoint(lineage(queue or ROOT, parents or self._parents))

    def may_write(self, queue: Queue) -> bool:
        return self.is_operator or (queue.name != ROOT and self.divides(queue.parent))


def roles_without_a_queue() -> QuerySet[Role]:
    """A role outlives its queue, so that reverting a deletion restores who may see it."""
    return Role.objects.exclude(queue="").exclude(queue__in=Queue.objects.values("name"))


def access_of(request: Any) -> Access:
    """For Django's request or DRF's."""
    if not hasattr(request, "access"):
        request.access = Access(request.user)
    access: Access = request.access
    return access
