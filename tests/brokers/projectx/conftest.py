import pytest

from tests.brokers.projectx.harness import FakeProjectX


@pytest.fixture
def venue(start):
    return start(FakeProjectX)
