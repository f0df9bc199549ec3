from django.apps import apps
from django.db import connection

from guardrails_site.errors import Refused


def claim_empty_database(for_what: str) -> None:
    """The command line gives each run a temporary one, whose writes need not last."""
    if connection.vendor != "sqlite" or connection.introspection.table_names():
        raise Refused(f"{for_what} runs only in an empty database. Start it from the command line.")
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA synchronous=OFF")


def make_tables() -> None:
    """Straight from the models: a person is waiting, and migrating would take seconds."""
    claim_empty_database("A what-if")
    with connection.schema_editor() as editor:
        for model in apps.get_models():
            editor.create_model(model)
