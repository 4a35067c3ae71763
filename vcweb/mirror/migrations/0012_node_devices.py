from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("mirror", "0011_network_topology"),
    ]

    operations = [
        migrations.AddField(
            model_name="node",
            name="free_cards",
            field=models.IntegerField(null=True),
        ),
        migrations.AddField(
            model_name="node",
            name="devices",
            field=models.JSONField(db_default=[]),
        ),
    ]
