import pytest

from tests.support.server import Installation


@pytest.fixture
def installation(tmp_path):
    with Installation(tmp_path) as installed:
        yield installed
