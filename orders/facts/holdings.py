"""The facts that come from the book: the position, exposure, and the options on an underlying."""

from decimal import Decimal

from brokers.market.futures import EQUITY_INDEXES
from brokers.market.instruments import AssetClass, Right
from brokers.protocol import Side
from guardrails_site.formats.amounts import ZERO
from orders.book.cover import all_shares, calls_of_others, shares_needed
from orders.book.holding import Holding
from orders.book.totals import Totals, exposure_by_family, line_of
from orders.facts.prices import Prices
from orders.ledger.ledger import Ledger
from orders.market.company_dates import next_reports
from orders.models.ledger import Listed
from policies.facts import Exposure, OptionBook, Position
from policies.facts.collateral import requirement
from policies.history.decisions import Requester


def position_facts(ledger: Ledger, prices: Prices, by: Requester) -> Position:
    """The sender's own part. Another owner's is not there to be closed."""
    holdings, owner = ledger.book.holdings, by.owner
    holding = holdings.get(prices.listed.instrument.symbol) if prices.listed else None
    wing = holdings.get(prices.wing.symbol) if prices.wing else None
    size = holding.part(owner) if holding else ZERO
    opened = holding.owned(owner) if holding and owner else ZERO
    own = abs(opened) - holding.closing_by(owner) if holding and opened * size > 0 else ZERO
    return Position(
        size=size,
        closing=closing_for(holding, owner),
        own_closable=max(own, ZERO),
        wing_size=wing.part(owner) if wing else ZERO,
        wing_closing=closing_for(wing, owner),
    )


def closing_for(holding: Holding | None, owner: int | None) -> Decimal:
    """With whatever orders placed by hand would take beyond the team's own."""
    if holding is None:
        return ZERO
    by_hand = holding.closing_by(None) - abs(holding.part(None)) if owner else ZERO
    return holding.closing_by(owner) + max(by_hand, ZERO)


def exposure_facts(
    ledger: Ledger,
    totals: Totals,
    listed: Listed | None,
    strategy: str,
    side: Side | None,
    live_order: str | None,
) -> Exposure:
    instrument = listed.instrument if listed else None
    holding = (
        ledger.book.holdings.get(listed.instrument.symbol)
        if listed and listed.daily_volume
        else None
    )
    sleeves = holding.sleeves if holding else []
    family = instrument.family if instrument else ""
    factors = ledger.policy.factors_of(family) if instrument else {}
    related = {member for members in factors.values() for member in members}
    if instrument and instrument.asset_class is AssetClass.FUTURE and family in EQUITY_INDEXES:
        related |= EQUITY_INDEXES
    near = ledger.book.in_families(related | {family})
    by_family = exposure_by_family(near)
    same_way = {
        h.instrument.family for h in near if side and _is_on(h, side, ledger.policy.health.dust)
    } - {family}
    return Exposure(
        underlying=by_family[family],
        strategy=totals.by_strategy.get(strategy, ZERO),
        factors={
            name: sum((by_family[member] for member in members), ZERO)
            for name, members in factors.items()
        },
        portfolio=totals.portfolio,
        live_order=live_order,
        futures=totals.futures,
        minis=totals.minis,
        family_open=any(
            _is_on(h, way, ledger.policy.health.dust)
            for h in near
            if h.instrument.family == family
            for way in Side
        ),
        same_way=tuple(sorted(same_way)),
        units=sum((abs(s.size) + s.buying_size + s.shorting_size for s in sleeves), ZERO),
        premium=totals.premium,
    )


def option_facts(
    ledger: Ledger, totals: Totals, prices: Prices, owner: int | None, *, for_a_wish: bool
) -> OptionBook | None:
    """Only an owner's own shares and wings cover its shorts. Another's could be sold at any time,
    or be called away."""
    if prices.listed is None:
        return None
    instrument, book = prices.listed.instrument, ledger.whole.book
    contract, underlying = instrument.contract, instrument.underlying
    if for_a_wish and contract and contract.right is Right.PUT:
        # Whatever was sold since this exit was asked for was secured by cash, and not by this put.
        return None
    options = [h for h in book.options_on(underlying) if h.position or h.sleeves]
    if not (contract or (options and instrument.asset_class is AssetClass.STOCK)):
        return None

    legs = {instrument.symbol, *(other.symbol for other in prices.others)}
    # A stop or a target that is not at the broker just now still has a claim on what it would
    # sell. That is no bar to selling it.
    selling = {
        h.instrument.symbol: h.selling_alone(owner, wished=h.instrument.symbol not in legs)
        for h in book.in_families([underlying])
    }
    shares = book.part(underlying, owner) - selling.get(underlying, ZERO)
    others_calls = calls_of_others(options, owner) if contract else ()
    if contract:
        # The broker nets the account, so others' uncovered calls would be met from these shares.
        others = {agent for h in options for agent in h.parties} - {owner}
        shares -= sum((shares_needed(options, o, book.part(underlying, o)) for o in others), ZERO)
    company = ledger.policy.options.earnings_follow.get(underlying, underlying)
    held = tuple(line_of(h, part) for h in options if (part := h.part(owner)))
    needs = requirement(held, shares=ZERO)
    opens = (leg.instrument.contract for leg in prices.combination if not leg.closes)
    contract = next(opens, None) or contract
    return OptionBook(
        held=held,
        netted=needs.net_cash != needs.cash,
        selling=tuple(
            line_of(h, -size) for h in options if (size := selling.get(h.instrument.symbol))
        ),
        shares=shares,
        others_calls=others_calls,
        all_shares=all_shares(book, underlying) if others_calls else ZERO,
        in_flight=any(s.busy for h in options if h.instrument.symbol in legs for s in h.sleeves),
        expiry_collateral=totals.collateral_by_expiry.get(contract.expiry, ZERO)
        if contract
        else ZERO,
        spreads=totals.spreads,
        earnings=next_reports(ledger.account, {underlying, company}, ledger.now)
        if contract
        else {},
        guard_closed_today=underlying in book.guard_closed_today,
    )


def _is_on(holding: Holding, side: Side, dust: Decimal) -> bool:
    """Whether it has a position or a live open on that side."""
    opening = (s.buying_size if side is Side.BUY else s.shorting_size for s in holding.sleeves)
    held = holding.position * side.sign
    return (held > 0 and not holding.is_dust(held, dust)) or any(opening)
