import pytest

from tests.brokers.conformance.cases import HARNESSES


@pytest.fixture
def venue(request, start):
    return start(HARNESSES[request.param])
