"""Orders to and from Schwab's wire format."""

from typing import Any

from pydantic import AwareDatetime

from brokers.common.legs import Leg, VenueOrder, cost_of
from brokers.connection.replies import Camel, MaybeNumber, Number
from brokers.protocol import BrokerOrder, OrderRequest, OrderType, Side, Status, TimeInForce
from brokers.retail import symbols
from brokers.retail.adapter import action, legs_of, says_close, side_of
from brokers.retail.refusals import cause_of
from brokers.schwab.replies import Security, spelled
from guardrails_site.formats.amounts import ZERO, plain

_WORKING = (
    "NEW",
    "ACCEPTED",
    "QUEUED",
    "WORKING",
    "PENDING_ACTIVATION",
    "PENDING_ACKNOWLEDGEMENT",
    "PENDING_CANCEL",
    "PENDING_REPLACE",
    "PENDING_RECALL",
    "AWAITING_PARENT_ORDER",
    "AWAITING_CONDITION",
    "AWAITING_STOP_CONDITION",
    "AWAITING_MANUAL_REVIEW",
    "AWAITING_RELEASE_TIME",
    "AWAITING_UR_OUT",
)
_STATUSES = dict.fromkeys(_WORKING, Status.WORKING) | {
    "FILLED": Status.FILLED,
    "CANCELED": Status.CANCELED,
    "REPLACED": Status.CANCELED,
    "REJECTED": Status.REJECTED,
    "EXPIRED": Status.EXPIRED,
}
_TYPES = {kind.upper(): kind for kind in OrderType} | dict.fromkeys(
    ("NET_DEBIT", "NET_CREDIT", "NET_ZERO", "LIMIT_ON_CLOSE"), OrderType.LIMIT
)
_DURATIONS = {
    TimeInForce.DAY: "DAY",
    TimeInForce.GTC: "GOOD_TILL_CANCEL",
    TimeInForce.IOC: "IMMEDIATE_OR_CANCEL",
    TimeInForce.FOK: "FILL_OR_KILL",
}
_TIMES_IN_FORCE = {name: kind for kind, name in _DURATIONS.items()}


def order_body(request: OrderRequest, *, extended: bool) -> dict[str, Any]:
    """It has no wire id: Schwab refuses an order that carries a `tag`."""
    terms = request.terms
    time_in_force = terms.time_in_force or TimeInForce.DAY
    rests = time_in_force in (TimeInForce.DAY, TimeInForce.GTC)
    body: dict[str, Any] = {
        "orderStrategyType": "SINGLE",
        "session": "SEAMLESS" if extended and rests else "NORMAL",
        "duration": _DURATIONS[time_in_force],
        "orderType": terms.order_type.upper(),
        "orderLegCollection": [
            {
                "instruction": action(leg).upper(),
                "quantity": int(terms.size) * leg.ratio,
                "instrument": {
                    "symbol": spelled(leg.instrument.symbol),
                    "assetType": "OPTION" if symbols.is_option(leg.instrument) else "EQUITY",
                },
            }
            for leg in legs_of(request)
        ],
    }
    if terms.limit_price is not None:
        body["price"] = plain(terms.limit_price)
    if terms.stop_price is not None:
        body["stopPrice"] = plain(terms.stop_price)
    if len(terms.legs) > 1:
        strategy = "VERTICAL" if terms.wing else "CUSTOM"
        body |= {"complexOrderStrategyType": strategy, "quantity": int(terms.size)}
        if terms.order_type is OrderType.LIMIT:
            body["orderType"] = "NET_CREDIT" if terms.side is Side.SELL else "NET_DEBIT"
    return body


class _Execution(Camel):
    leg_id: int
    quantity: Number
    price: MaybeNumber = None
    time: AwareDatetime


class _Activity(Camel):
    execution_type: str | None = None
    execution_legs: list[_Execution] = []


class _Leg(Camel):
    leg_id: int
    instruction: str
    quantity: MaybeNumber = None
    quantity_type: str | None = None
    instrument: Security

    def read(self, executions: list[_Execution]) -> Leg:
        fills = [each for each in executions if each.leg_id == self.leg_id]
        return Leg(
            instrument=self.instrument.instrument(),
            # An exchange of one fund for another sells the one that the leg names.
            side=Side.SELL if self.instruction == "EXCHANGE" else side_of(self.instruction),
            size=None if self.quantity_type == "DOLLARS" else self.quantity,
            filled=sum((fill.quantity for fill in fills), ZERO),
            cost=cost_of([(fill.quantity, fill.price) for fill in fills]),
            closes=says_close(self.instruction),
        )


class Order(Camel):
    order_id: int
    status: str
    status_description: str | None = None
    order_type: str = ""
    duration: str = ""
    price: MaybeNumber = None
    stop_price: MaybeNumber = None
    filled_quantity: Number = ZERO
    entered_time: AwareDatetime
    close_time: AwareDatetime | None = None
    order_leg_collection: list[_Leg] = []
    order_activity_collection: list[_Activity] = []
    child_order_strategies: list["Order"] = []

    def reports(self) -> list[BrokerOrder]:
        """Its own and those of the orders that it triggers or links."""
        # An exit protects nothing until its entry fills.
        active = [c for c in self.child_order_strategies if c.status != "AWAITING_PARENT_ORDER"]
        children = [report for child in active for report in child.reports()]
        # A one-cancels-other node has no legs, and an exercise is reported as activity.
        if (
            self.child_order_strategies and not self.order_leg_collection
        ) or self.order_type == "EXERCISE":
            return children
        return self._own_reports() + children

    def _own_reports(self) -> list[BrokerOrder]:
        # A cancel is an execution too, with a quantity and a price of 0.
        fills = [
            execution
            for activity in self.order_activity_collection
            if activity.execution_type == "FILL"
            for execution in activity.execution_legs
        ]
        times = [self.entered_time, self.close_time or self.entered_time]
        note = self.status_description or ""
        return VenueOrder(
            id=str(self.order_id),
            legs=[leg.read(fills) for leg in self.order_leg_collection],
            status=_STATUSES.get(self.status, Status.UNKNOWN),
            order_type=_TYPES.get(self.order_type, OrderType.MARKET),
            price=self.price,
            stop_price=self.stop_price,
            time_in_force=_TIMES_IN_FORCE.get(self.duration),
            placed_at=self.entered_time,
            changed_at=max(times + [fill.time for fill in fills]),
            note=note,
            cause=cause_of(note),
            fills_missing=self.filled_quantity > sum(fill.quantity for fill in fills),
            credit=self.order_type == "NET_CREDIT",
        ).reports()
