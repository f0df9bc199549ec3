"""Why a broker refused, from its words and codes."""

import re

from brokers.connection.transport import Reply, judge_by_status
from brokers.errors import BadRequest, Cause, cause_in

# The first match wins. RESTRICTED halts the account's opens, so it lists only what is true of the
# whole account: "closing only" is also said of a single symbol, and an option level or a ban on
# short sales bars only some orders.
_SIGNS = {
    Cause.BUYING_POWER: "buyingpower|margincheckfailed|(initial|maintenance)margin"
    "|insufficient(funds|cash)|notenough(available)?cash",
    Cause.RESTRICTED: "patterndaytrad|daytraderpattern|daytradelimit|toosmallequityfordaytrading"
    "|(account|user)(is)?(disabled|frozen|closingonly)|accountisnotapproved(fortrading|$)"
    "|accountisrestricted($|fortrading|please)|accounttradingrestriction"
    "|^tradingdeniedforaccount|orderisnotallowedforaccount",
    Cause.QUANTITY_HELD: "oversold|overbought|morethan(your)?(current)?(long|short)?position"
    "|moresharesthan|cannotclose|positioncrosszero|unlessyouareclosing|unlessclosing"
    "|unexpected(sell|buytocover)order",
    Cause.CONFLICTING_ORDER: "washtrade|conflicting|illegalbuyandsell|buyandsellagainst"
    "|differentside|differentdirection|bothsides",
    Cause.MARKET_CLOSED: "market(is)?closed|afterhours|outside(of)?markethours",
    Cause.BAD_ORDER: "invalid|validation|increment|cantbuyforcredit|cantsellfordebit"
    "|optionlevel|notapprovedforthislevel|stopprice",
}


class NotFound(BadRequest):
    """The broker says that it has no such thing."""


def cause_of(message: str) -> Cause:
    # Without separators, `OptionLevelRestriction` and `option_level_restriction` read alike.
    return cause_in(re.sub("[^a-z]", "", message.lower()), _SIGNS)


def judge_failure(venue: str, reply: Reply, message: str) -> None:
    """`message` is the venue's own error. A 404 without one may come from anything in between."""
    if reply.status == 404 and message and not reply.changes:
        raise NotFound(f"{venue} has no such thing: {message}")
    judge_by_status(reply, message, cause_of(message))
