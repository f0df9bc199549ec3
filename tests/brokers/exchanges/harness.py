from tests.brokers.exchanges.bybit import FakeBybit
from tests.brokers.exchanges.okx import FakeOkx

HARNESSES = [FakeBybit, FakeOkx]
