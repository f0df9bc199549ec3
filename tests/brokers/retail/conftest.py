import pytest

from tests.brokers.schwab.harness import SchwabHarness
from tests.brokers.tastytrade.harness import TastytradeHarness
from tests.brokers.tradier.harness import TradierHarness


@pytest.fixture(params=[TradierHarness, TastytradeHarness, SchwabHarness], ids=lambda h: h.venue)
def venue(request, start):
    return start(request.param)
