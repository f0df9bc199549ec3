from tests.orders.crypto.conftest import crypto
from tests.orders.futures.conftest import futures
from tests.orders.options.conftest import in_the_money, options

__all__ = ["crypto", "futures", "in_the_money", "options"]
