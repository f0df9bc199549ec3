import pytest

from tests.brokers.ibkr.harness import FakeIbkr


@pytest.fixture
def venue(start):
    return start(FakeIbkr)
