"""What the words of a tool's error prove."""

import re

from brokers.errors import (
    BadRequest,
    BrokerError,
    BrokerRefused,
    BrokerUnavailable,
    Cause,
    Throttled,
    cause_in,
)

# A tool's error is free text. These words leave it open whether an order exists.
_DOUBT = re.compile(
    r"timed? ?out|deadline|duplicate|already (been )?(placed|exists|submitted|used)|ref_id"
    r"|must be unique|error\W{0,3}40[89]\b"
    r"|internal|unavailable|unexpected|upstream|gateway|connection|context cancel|\bEOF\b"
    r"|(status|http|code|error)\W{0,3}5\d\d\b",
    re.IGNORECASE,
)
_CAUSES = {
    Cause.BUYING_POWER: "buying power|insufficient funds|collateral",
    Cause.QUANTITY_HELD: "enough.(shares|contracts)|insufficient (shares|contracts)",
    # This halts the account, so it has no words that are said of one stock or one kind of order.
    Cause.RESTRICTED: "day trad|account (is|has been) (restricted|deactivated|closing only)",
    Cause.CONFLICTING_ORDER: "opposite side|both sides|wash trade",
    Cause.MARKET_CLOSED: "market is closed|market hours",
}


class NotListed(BadRequest):
    """Robinhood refuses a whole batch of symbols for those in it that it does not know."""

    def __init__(self, text: str) -> None:
        super().__init__(f"Robinhood refused: {text}")
        self.symbols = frozenset(re.findall(r'"([^"]+)"', text.partition("[")[2]))


def failure(text: str, *, changes: bool) -> BrokerError:
    if "missing_instruments" in text:
        return NotListed(text)
    if re.search(r"rate.limit|too many requests|error\W{0,3}429\b", text, re.IGNORECASE):
        return Throttled(f"Robinhood is throttling requests: {text}")
    if not text.strip() or _DOUBT.search(text):
        return BrokerUnavailable(f"Robinhood gave no usable answer: {text}")
    refusal = BrokerRefused if changes else BadRequest
    return refusal(f"Robinhood refused: {text}", cause_of(text))


def cause_of(text: str) -> Cause:
    return cause_in(text, _CAUSES)
