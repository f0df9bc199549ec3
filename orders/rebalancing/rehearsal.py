"""Judges a rebalance's trades in turn, on a private book in which the earlier ones have filled.

It takes no lock and reserves nothing, so a large one delays no close. Each order is judged again,
for real, when it is sent.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from brokers.market.instruments import Instrument
from brokers.market.prices import Flaw, flaw_in
from brokers.market.quotes import Quote
from brokers.models import Account
from brokers.protocol import OrderType, Side
from brokers.venues import connect
from guardrails_site.access.models import Agent
from guardrails_site.formats.amounts import ZERO, floor_to
from orders.book.holding import Claim
from orders.book.owner import Owner
from orders.facts.prices import Prices, with_entry_data
from orders.facts.request import Request
from orders.ledger import sql
from orders.ledger.marks import mark_positions
from orders.market.quotes import fetch_quotes, find_instrument, held_instruments
from orders.models import Order
from orders.models.ledger import Listed
from orders.models.rebalance import Move, Work
from orders.protection.exits.parts import Displaces
from orders.protection.placing import displaced
from orders.trading.decide import facts_for, look_back
from orders.trading.sub_accounts import read_ledger
from policies.evaluate import evaluate
from policies.facts import Facts, Recent
from policies.history.decisions import Requester, Route
from policies.vocabulary.intent import Intent
from policies.vocabulary.reasons import Reason
from policies.vocabulary.verdict import Outcome, Verdict

SHORT_OF_MONEY = {Reason.INSUFFICIENT_CASH, Reason.LEVERAGE_OVER_MAX}


@dataclass(frozen=True)
class Part:
    """One symbol's whole trade, judged as one order that the server will slice."""

    move: Move
    intent: Intent
    facts: Facts
    verdict: Verdict
    # How many orders it takes.
    slices: int


class Rehearsal:
    def __init__(self, account: Account, agent: Agent, symbols: Sequence[str]) -> None:
        self.account, self.agent, self.broker = account, agent, connect(account)
        self._hint = sql.snapshot(account)
        book = self._hint.book
        found = (find_instrument(account, self.broker, symbol, book) for symbol in symbols)
        self.instruments = {instrument.symbol: instrument for instrument in found if instrument}
        wanted = [*held_instruments(book), *self.instruments.values()]
        self.quotes = fetch_quotes(account, self.broker, wanted)
        for symbol, instrument in self.instruments.items():
            if rate := getattr(self.quotes.get(symbol), "exchange_rate", None):
                self.instruments[symbol] = instrument.model_copy(update={"exchange_rate": rate})
        self.catch_up()

    def catch_up(self) -> None:
        """Begin again from the real book, at the same quotes."""
        self.ledger = read_ledger(self.account)
        for instrument in self.instruments.values():
            self.ledger.book.holding(instrument)
        mark_positions(self.ledger, self.quotes)
        # What has been sold so far, and what spreads and fees have cost.
        self._sold = self._friction = ZERO

    def flaw(self, symbol: str) -> Flaw | None:
        if symbol not in self.instruments:
            return Flaw.MISSING
        return flaw_in(self.quotes.get(symbol), self.instruments[symbol], self.ledger.now)

    def set_aside(self, orders: Sequence[Order]) -> None:
        for order in (order for order in orders if order.live):
            self.ledger.book.count(order.claims(), -1)

    def request(self, move: Move, work: Work, *, reviewed: bool = False) -> Request:
        """A sale goes at the market. A buy is limited to the ask, so that its cost is known."""
        ask, instrument = self.quotes[move.symbol].ask, self.instruments[move.symbol]
        buys = move.side is Side.BUY
        intent = Intent(
            symbol=move.symbol,
            side=move.side,
            size=move.size,
            order_type=OrderType.LIMIT if buys else OrderType.MARKET,
            limit_price=instrument.on_tick(ask, up=True) if buys else None,
            reduce_only=not buys,
            expected_position=self.ledger.book.part(move.symbol, self.agent.pk),
            strategy=work.strategy,
            rationale=work.rationale,
        )
        route = Route.ORDERS if buys else Route.CLOSE
        by = Requester(self.agent)
        request = Request(self.account, by, intent, route, reviewed, in_rebalance=True)
        return (
            request
            if buys
            else replace(request, set_aside=displaced(request, Displaces.EVERYTHING))
        )

    def whole(self, work: Work, *, reviewed: bool = False) -> list[Part]:
        """Every symbol must have a sound quote."""
        parts = []
        for move in work.moves:
            part = self._part(move, work, reviewed=reviewed)
            self._friction += self._costs(move)
            if affordable := self._affordable(part):
                move = move.model_copy(update={"size": affordable})
                part = self._part(move, work, reviewed=reviewed)
            self._fill(part, work)
            parts.append(part)
        return parts

    def next_order(self, request: Request) -> Verdict:
        """As the request would be judged now, unsliced: `max_size` is the largest slice."""
        facts = self._facts(replace(request, reviewed=True))
        return evaluate(request.intent, facts, self.ledger.signed_policy)

    def _part(self, move: Move, work: Work, *, reviewed: bool) -> Part:
        request, policy = self.request(move, work, reviewed=reviewed), self.ledger.signed_policy
        facts = self._facts(request)
        unsliced = evaluate(request.intent, facts, policy)
        caps = [r.limit for r in unsliced.reasons if r.code is Reason.ORDER_OVER_CAP]
        lot, slices = self.instruments[move.symbol].lot, 1
        if caps and (most := floor_to(min(cap or ZERO for cap in caps), unsliced.unit_value * lot)):
            slices = math.ceil(move.size * unsliced.unit_value / most)
        elif caps:
            # Not even one lot fits in an order.
            return Part(move, request.intent, facts, unsliced, slices)
        facts = facts.model_copy(update={"sliced": True})
        return Part(move, request.intent, facts, evaluate(request.intent, facts, policy), slices)

    def _facts(self, request: Request) -> Facts:
        symbol, ledger = request.intent.lead_symbol, self.ledger
        listed = Listed(
            instrument=self.instruments[symbol], resolved_at=ledger.now, quote=self.quotes[symbol]
        )
        prices = Prices(listed, quotes=self.quotes)
        if request.intent.side is Side.BUY:
            prices = with_entry_data(self.account, self.broker, prices, self._hint)
        facts = facts_for(ledger, request, self.broker, prices, look_back(ledger, request, prices))
        changes: dict[str, object] = {"recent": self._with_sales(facts.recent)}
        if facts.own and facts.own.recent:
            recent = self._with_sales(facts.own.recent)
            changes["own"] = facts.own.model_copy(update={"recent": recent})
        return facts.model_copy(update=changes)

    def _with_sales(self, recent: Recent) -> Recent:
        """These are counted from stored orders, of which a rehearsal makes none."""
        if (closes := recent.closes_by_agent) is None:
            return recent
        closes = closes.model_copy(update={"value": closes.value + self._sold})
        return recent.model_copy(update={"closes_by_agent": closes})

    def _affordable(self, part: Part) -> Decimal | None:
        """Targets that add up to 100% at the mid leave nothing for spreads and fees.

        A buy that lacks only that much is made smaller.
        """
        codes = set(part.verdict.codes) - {Reason.REVIEW_REQUIRED}
        if part.verdict.finding is not Outcome.BLOCKED or codes - SHORT_OF_MONEY:
            return None
        cleared = part.facts.model_copy(update={"reviewed": True})
        most = evaluate(part.intent, cleared, self.ledger.signed_policy).max_size or ZERO
        lacking = part.move.size - most - self.instruments[part.move.symbol].lot
        return most if lacking * part.verdict.unit_value <= self._friction else None

    def _costs(self, move: Move) -> Decimal:
        instrument, quote = self.instruments[move.symbol], self.quotes[move.symbol]
        spread = instrument.value_of(move.size, abs(move.side.touch(quote) - quote.mid))
        return spread + _fee(instrument, move, quote)

    def _fill(self, part: Part, work: Work) -> None:
        move, book = part.move, self.ledger.book
        instrument, quote = self.instruments[move.symbol], self.quotes[move.symbol]
        owner, size = Owner(self.agent.pk, work.strategy or ""), move.size * move.side.sign
        price, fee = move.side.touch(quote), _fee(instrument, move, quote)
        book.trade(instrument, size, size * price, owner)
        book.earn(-fee, owner)
        book.paid += (paid := instrument.value_of(size, price)) + fee
        if move.side is Side.SELL:
            self._sold += instrument.value_of(move.size, quote.mid)
            return
        book.count([Claim(instrument, owner, move.side, self.ledger.today, spend=paid)])
        book.entries_today += part.slices


def _fee(instrument: Instrument, move: Move, quote: Quote) -> Decimal:
    value = instrument.value_of(move.size, move.side.touch(quote))
    return instrument.fee_on(move.size, value)
