from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("chain", models.CharField(max_length=40)),
                ("seq", models.BigIntegerField(verbose_name="number")),
                ("at", models.DateTimeField(db_index=True, verbose_name="time")),
                ("kind", models.CharField(max_length=40)),
                ("actor", models.CharField(max_length=170)),
                ("subject", models.CharField(blank=True, max_length=170)),
                ("record", models.TextField()),
                ("hash", models.CharField(max_length=64)),
            ],
            options={
                "verbose_name": "audit event",
                "indexes": [
                    models.Index(fields=["subject"], name="event_subject"),
                    models.Index(fields=["chain", "kind", "seq"], name="event_kind"),
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("chain", "seq"), name="one_event_per_link")
                ],
            },
        ),
    ]
