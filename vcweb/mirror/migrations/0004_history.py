from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0003_evictions"),
    ]

    operations = [
        migrations.CreateModel(
            name="Change",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(db_index=True)),
                ("queue", models.CharField(db_index=True, max_length=253)),
                ("actor", models.TextField(blank=True)),
                ("source", models.TextField()),
                ("reason", models.TextField(blank=True)),
                ("before", models.JSONField(null=True)),
                ("after", models.JSONField(null=True)),
            ],
            options={
                "ordering": ["-at", "-id"],
            },
        ),
        migrations.CreateModel(
            name="Moment",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("group", models.CharField(db_index=True, max_length=320)),
                ("queue", models.CharField(max_length=253)),
                ("at", models.FloatField(db_index=True)),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Outage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("start", models.FloatField()),
                ("end", models.FloatField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("uid", models.CharField(max_length=320, primary_key=True, serialize=False)),
                ("group", models.CharField(db_index=True, max_length=320)),
                ("queue", models.CharField(max_length=253)),
                ("size", models.TextField()),
                ("created", models.FloatField()),
                ("started", models.FloatField(db_index=True, null=True)),
                ("gone", models.FloatField(db_index=True, null=True)),
                ("phase", models.CharField(max_length=16)),
                ("cause", models.TextField(blank=True)),
                ("moments", models.IntegerField()),
            ],
        ),
        migrations.CreateModel(
            name="Sample",
            fields=[
                ("key", models.CharField(max_length=280, primary_key=True, serialize=False)),
                ("queue", models.CharField(max_length=253)),
                ("at", models.BigIntegerField(db_index=True)),
                ("figures", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Stint",
            fields=[
                ("uid", models.CharField(max_length=320, primary_key=True, serialize=False)),
                ("queue", models.CharField(max_length=253)),
                ("owner", models.TextField()),
                ("requests", models.TextField()),
                ("start", models.FloatField()),
                ("end", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("until", models.BigIntegerField()),
                ("figures", models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name="Usage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("queue", models.CharField(max_length=253)),
                ("owner", models.TextField()),
                ("resource", models.TextField()),
                ("within", models.FloatField()),
                ("borrowed", models.FloatField()),
            ],
        ),
        migrations.AddField(
            model_name="clusterstatus",
            name="idle",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="clusterstatus",
            name="private_warnings",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="clusterstatus",
            name="session_times",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="eviction",
            name="lost_hours",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="podgroup",
            name="condition",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="podgroup",
            name="exposed_from",
            field=models.FloatField(null=True),
        ),
        migrations.AddField(
            model_name="podgroup",
            name="owner",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="podgroup",
            name="pod_names",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="podgroup",
            name="rank",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="queue",
            name="managed_by",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="queue",
            name="reported_version",
            field=models.TextField(default=""),
        ),
        migrations.AddField(
            model_name="queue",
            name="volcano_deserved",
            field=models.JSONField(null=True),
        ),
        migrations.AddIndex(
            model_name="podgroup",
            index=models.Index(fields=["cause_code"], name="mirror_podg_cause_c_ba3c84_idx"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["queue", "started"], name="mirror_run_queue_56a3bd_idx"),
        ),
        migrations.AddIndex(
            model_name="sample",
            index=models.Index(fields=["queue", "at"], name="mirror_samp_queue_14d023_idx"),
        ),
        migrations.AddConstraint(
            model_name="usage",
            constraint=models.UniqueConstraint(
                fields=("resource", "day", "queue", "owner"), name="one_usage"
            ),
        ),
    ]
