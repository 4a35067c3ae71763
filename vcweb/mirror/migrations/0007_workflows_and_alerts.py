from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0006_replays"),
    ]

    operations = [
        migrations.CreateModel(
            name="Workflow",
            fields=[
                ("key", models.CharField(max_length=340, primary_key=True, serialize=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("JobTemplate", "JobTemplate"),
                            ("JobFlow", "JobFlow"),
                            ("CronJob", "CronJob"),
                        ],
                        max_length=16,
                    ),
                ),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("queue", models.CharField(blank=True, max_length=253)),
                ("state", models.CharField(max_length=16)),
                ("message", models.TextField(blank=True)),
                ("created", models.DateTimeField()),
                ("schedule", models.TextField(blank=True)),
                ("last_run", models.DateTimeField(null=True)),
                ("next_run", models.DateTimeField(null=True)),
                ("steps", models.JSONField(default=list)),
                ("warnings", models.JSONField(default=list)),
            ],
            options={
                "ordering": ["key"],
            },
        ),
        migrations.AddField(
            model_name="clusterstatus",
            name="alerts",
            field=models.JSONField(db_default={}),
        ),
        migrations.AddField(
            model_name="clusterstatus",
            name="findings",
            field=models.JSONField(db_default=[]),
        ),
        migrations.AddField(
            model_name="clusterstatus",
            name="missing_permissions",
            field=models.JSONField(db_default=[]),
        ),
        migrations.AddField(
            model_name="job",
            name="workflow",
            field=models.TextField(blank=True, db_default=""),
        ),
    ]
