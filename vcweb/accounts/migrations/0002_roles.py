from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def keep_what_people_see(apps: Any, _: object) -> None:
    """Whoever could sign in saw every job, and their programs must go on working."""
    role = apps.get_model("accounts", "Role")
    for user in apps.get_model(settings.AUTH_USER_MODEL).objects.filter(is_superuser=False):
        role.objects.create(user=user, kind="member", queue="root")


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="apitoken",
            name="name",
            field=models.CharField(blank=True, default="", max_length=100),
        ),
        migrations.CreateModel(
            name="Role",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("member", "Member: sees the queue's jobs"),
                            ("manager", "Manager: also divides the queue among its children"),
                            ("operator", "Operator: sees and writes every queue"),
                        ],
                        max_length=16,
                    ),
                ),
                (
                    "queue",
                    models.CharField(
                        blank=True,
                        help_text="It reaches the queues below too. Empty for an operator.",
                        max_length=253,
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="roles",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("user", "kind", "queue"), name="one_role")
                ],
            },
        ),
        migrations.RunPython(keep_what_people_see, migrations.RunPython.noop),
    ]
