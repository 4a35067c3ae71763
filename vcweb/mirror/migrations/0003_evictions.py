from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0002_jobs"),
    ]

    operations = [
        migrations.CreateModel(
            name="Eviction",
            fields=[
                ("key", models.CharField(max_length=320, primary_key=True, serialize=False)),
                ("at", models.DateTimeField(db_index=True)),
                (
                    "rule",
                    models.CharField(
                        choices=[("preempt", "preempt"), ("reclaim", "reclaim")], max_length=16
                    ),
                ),
                ("group", models.CharField(db_index=True, max_length=320)),
                ("queue", models.CharField(db_index=True, max_length=253)),
                ("whole", models.BooleanField()),
                ("pods", models.JSONField()),
                ("for_group", models.CharField(db_index=True, max_length=320)),
                ("for_queue", models.CharField(db_index=True, max_length=253)),
            ],
            options={
                "ordering": ["-at", "key"],
            },
        ),
        migrations.AddField(
            model_name="clusterstatus",
            name="actions",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="clusterstatus",
            name="unread_queue_fields",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="queue",
            name="dequeue_strategy",
            field=models.CharField(default="traverse", max_length=16),
        ),
        # So that the recorder reads every queue again, and fills the new column in.
        migrations.RunSQL("UPDATE mirror_queue SET version = ''", migrations.RunSQL.noop),
    ]
