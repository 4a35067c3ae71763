from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models


class ApiToken(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100, blank=True, default="")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.user}'s token of {self.created:%Y-%m-%d %H:%M}"


class Role(models.Model):
    """A person without one is a viewer, and a superuser is an operator."""

    class Kind(models.TextChoices):
        MEMBER = "member", "Member: sees the queue's jobs"
        MANAGER = "manager", "Manager: also divides the queue among its children"
        OPERATOR = "operator", "Operator: sees and writes every queue"

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="roles")
    kind = models.CharField(max_length=16, choices=Kind.choices)
    queue = models.CharField(
        max_length=253,
        blank=True,
        help_text="It reaches the queues below too. Empty for an operator.",
    )

    from_provider = models.BooleanField(default=False, editable=False)  # renewed at each sign-in

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "kind", "queue"], name="one_role")]

    def __str__(self) -> str:
        return f"{self.user}: {self.kind} {self.queue}".rstrip()

    def clean(self) -> None:
        if (self.kind == self.Kind.OPERATOR) == bool(self.queue):
            raise ValidationError(
                {"queue": "Name a queue for a member or a manager, and no other."}
            )
