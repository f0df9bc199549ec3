from contextlib import contextmanager

from django.db import connection


@contextmanager
def statements_run():
    """Unlike Django's own capture, this has the text of prepared statements too."""
    statements = []

    def note(execute, statement, *rest):
        statements.append(statement)
        return execute(statement, *rest)

    with connection.execute_wrapper(note):
        yield statements
