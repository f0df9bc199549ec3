import os

import pytest

on_sqlite_only = pytest.mark.skipif(
    bool(os.environ.get("TEST_DATABASE_URL")), reason="The database makes no difference to it."
)
