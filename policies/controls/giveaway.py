"""An agent's close into a market that has vanished waits for a person."""

from decimal import Decimal

from guardrails_site.formats.amounts import ZERO, plain
from policies.controls.case import Case, Findings, Limit
from policies.controls.control import on_every_order
from policies.controls.loss_room import loss_rooms
from policies.facts import Sender
from policies.vocabulary.reasons import Reason

# The share of a daily limit that a day's closes may give away unasked.
_UNASKED = Decimal("0.25")


def given_away(case: Case) -> Decimal:
    """What one unit of a close gives away against the last sound price."""
    intent, vanished = case.intent, case.facts.day.vanished
    # However old the quote is: an empty market's often stands still.
    quote, way = case.market.net_quote(intent.side), intent.side.sign
    if vanished is None or quote is None or not case.is_triggered:
        return ZERO
    price = intent.limit_price or intent.side.touch(quote)
    return max((price - vanished.worth) * way, ZERO) * case.instrument.point_value


@on_every_order(Reason.REVIEW_REQUIRED)
def into_no_market(case: Case) -> Findings:
    facts, vanished = case.facts, case.facts.day.vanished
    if not (vanished and case.closes and facts.sender is Sender.AGENT) or facts.reviewed:
        return
    per_unit, so_far = given_away(case), vanished.given_away_today
    rooms = loss_rooms(facts, case.policy)
    # It is a loss like any other, so it must fit in the day's room as well.
    limit = min((min(r.limit * _UNASKED, so_far + r.remaining) for r in rooms), default=None)
    if per_unit and limit is not None:
        yield Limit(
            Reason.REVIEW_REQUIRED,
            "review.giveaway",
            limit=limit,
            used=so_far,
            per_unit=per_unit,
            explain=lambda total: (
                f"The market in {case.instrument.symbol} has thinned out. Today's closes would "
                f"give away {case.money(total)} against the last sound prices, and a person "
                f"reviews anything over {case.money(limit)}. A limit order at "
                f"{plain(case.instrument.on_tick(vanished.worth, up=case.intent.side.sign < 0))} "
                "goes at once."
            ),
        )
