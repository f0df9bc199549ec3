from django.db import migrations, models

import guardrails_site.storage.fields


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0003_seal_authenticators"),
        ("brokers", "0002_simulated_items"),
        ("orders", "0018_second_review"),
    ]

    operations = [
        migrations.AddField(
            model_name="order",
            name="fitted_to",
            field=guardrails_site.storage.fields.DocumentField("brokers.protocol.Terms", null=True),
        ),
        migrations.AddIndex(
            model_name="order",
            index=models.Index(
                condition=models.Q(("fitted_to__isnull", False)),
                fields=["account", "expires_at"],
                name="order_fitted",
            ),
        ),
    ]
