"""Rows as tastytrade sends them, with every field that its SDK requires."""

from guardrails_site import clock

NUMBER = "5WX00001"
_ZERO_BALANCES = """
    long-equity-value short-equity-value long-derivative-value short-derivative-value
    long-futures-value short-futures-value long-futures-derivative-value
    short-futures-derivative-value long-margineable-value short-margineable-value margin-equity
    equity-buying-power derivative-buying-power day-trading-buying-power futures-margin-requirement
    available-trading-funds maintenance-requirement maintenance-call-value reg-t-call-value
    day-trading-call-value day-equity-call-value cash-available-to-withdraw day-trade-excess
    pending-cash long-cryptocurrency-value short-cryptocurrency-value
    cryptocurrency-margin-requirement unsettled-cryptocurrency-fiat-amount
    closed-loop-available-balance equity-offering-margin-requirement long-bond-value
    bond-margin-requirement used-derivative-buying-power reg-t-margin-requirement
    futures-overnight-margin-requirement futures-intraday-margin-requirement maintenance-excess
    pending-margin-interest effective-cryptocurrency-buying-power
"""


def dashed(**fields):
    return {name.replace("_", "-"): value for name, value in fields.items() if value is not None}


def _now():
    return clock.now().isoformat()


def _today():
    return str(clock.now().date())


def _effect(amount):
    return "Credit" if amount > 0 else "Debit" if amount else "None"


def _option_ticks(underlying):
    fine, coarse = ("0.05", "0.1") if underlying == "SPX" else ("0.01", "0.05")
    return [{"threshold": "3.0", "value": fine}, {"value": coarse}]


def balances(cash, equity):
    return dict.fromkeys(_ZERO_BALANCES.split(), "0.0") | dashed(
        account_number=NUMBER,
        cash_balance=str(cash),
        net_liquidating_value=str(equity),
        snapshot_date=_today(),
        updated_at=_now(),
    )


def position(symbol, kind, underlying, size, multiplier, mark):
    return dashed(
        account_number=NUMBER,
        symbol=symbol,
        instrument_type=kind,
        underlying_symbol=underlying,
        quantity=str(abs(size)),
        quantity_direction="Long" if size > 0 else "Short" if size else "Zero",
        multiplier=multiplier,
        mark_price=mark and str(mark),
        close_price="1.0",
        average_open_price="1.0",
        cost_effect=_effect(size),
        is_suppressed=False,
        is_frozen=False,
        realized_day_gain="0.0",
        realized_today="0.0",
        created_at=_now(),
        updated_at=_now(),
    )


def transaction(number, kind, sub_type, value, *, fee=0, **more):
    return dashed(
        id=number,
        account_number=NUMBER,
        transaction_type=kind,
        transaction_sub_type=sub_type,
        description=sub_type,
        executed_at=_now(),
        transaction_date=_today(),
        value=str(abs(value)),
        value_effect=_effect(value),
        net_value=str(abs(value - fee)),
        net_value_effect=_effect(value - fee),
        is_estimated_fee=True,
        **more,
    )


def ending(number, sub_type, symbol, underlying, contracts, value=0, **more):
    more |= {"symbol": symbol, "underlying_symbol": underlying, "quantity": str(contracts)}
    return transaction(
        number, "Receive Deliver", sub_type, value, instrument_type="Equity Option", **more
    )


def quote(symbol, kind, listing):
    two_sided = kind != "Index"
    return dashed(
        symbol=symbol,
        instrument_type=kind,
        updated_at=listing.quoted_at.isoformat(),
        bid=str(listing.bid) if two_sided else None,
        ask=str(listing.ask) if two_sided else None,
        last=str(listing.bid),
        bid_size="200.0",
        ask_size="100.0",
        is_trading_halted=False,
        close_price_type="Regular",
        prev_close_price_type="Final",
        summary_date=_today(),
        prev_close_date=_today(),
        halt_start_time=-1,
        halt_end_time=-1,
    )


def equity(symbol):
    return dashed(
        id=1,
        symbol=symbol,
        instrument_type="Equity",
        description=symbol,
        streamer_symbol=symbol,
        active=True,
        is_index=symbol == "SPX",
        is_etf=False,
        is_illiquid=False,
        is_closing_only=False,
        is_options_closing_only=False,
        lendability="Easy To Borrow",
        market_time_instrument_collection="Equity",
        tick_sizes=[{"threshold": "1.0", "value": "0.0001"}, {"value": "0.01"}],
        option_tick_sizes=_option_ticks(symbol),
    )


def _class(underlying, contract):
    return dashed(
        underlying_symbol=underlying,
        root_symbol=contract.root,
        option_chain_type="Standard",
        shares_per_contract=100,
    )


def _expiration(expiry):
    return dashed(
        expiration_date=str(expiry),
        expiration_type="Regular",
        settlement_type="PM",
        days_to_expiration=(expiry - clock.now().date()).days,
    )


def option(symbol, underlying, contract):
    own = dashed(
        symbol=symbol,
        instrument_type="Equity Option",
        active=True,
        strike_price=str(contract.strike),
        option_type=contract.right,
        exercise_style="American",
        stops_trading_at=f"{contract.expiry}T21:00:00.000+00:00",
        market_time_instrument_collection="Equity Option",
        is_closing_only=False,
    )
    return _class(underlying, contract) | _expiration(contract.expiry) | own


def root(underlying, puts):
    """`puts` are contracts by tastytrade's symbol. Each strike has a call too."""
    strikes = {}
    for symbol, contract in puts.items():
        pair = {"put": symbol, "call": f"{symbol[:12]}C{symbol[13:]}"}
        streamed = {f"{right}_streamer_symbol": f".{name}" for right, name in pair.items()}
        strike = dashed(strike_price=str(contract.strike), **pair, **streamed)
        strikes.setdefault(contract.expiry, []).append(strike)
    return _class(underlying, contract) | dashed(
        tick_sizes=_option_ticks(underlying),
        expirations=[_expiration(day) | {"strikes": each} for day, each in strikes.items()],
    )
