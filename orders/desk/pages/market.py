"""A coin's regime and the size that it allows, and the outside services that controls read."""

from typing import Any

from django import forms
from django.core.validators import RegexValidator, URLValidator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.debug import sensitive_post_parameters

from brokers.feeds.aave import ETHEREUM_POOL
from brokers.market.instruments import AssetClass
from brokers.models import Account
from guardrails_site.access.permissions import Action, require
from guardrails_site.formats.amounts import ZERO, plain
from orders.book.totals import totals_of
from orders.desk.navigation import Link
from orders.desk.page import DeskRequest, done, page, refusals_on
from orders.desk.regime_chart import regime_chart
from orders.ledger.sql import Snapshot
from orders.market.sources import set_source
from orders.models import DataSource, MarketState, SourceKind
from orders.models.reference import MarketRecord
from orders.trading.risk_state import current_facts
from policies.advice.regime import DAYS_NEEDED, Classification, classify_at
from policies.controls.regime import MarketRegime, bar_on, reading_fault
from policies.history.decisions import Requester
from policies.vocabulary.regimes import Barred, Regime

_ADDRESS = RegexValidator(r"^0x[0-9a-fA-F]{40}\Z", "This must be 0x and 40 hexadecimal digits.")
_SECRET = forms.PasswordInput({"autocomplete": "new-password"})


class RiskStateForm(forms.Form):
    api_key = forms.CharField(label="API key", max_length=500, widget=_SECRET)


class AaveForm(forms.Form):
    rpc_url = forms.CharField(
        label="Node address",
        max_length=500,
        widget=_SECRET,
        validators=[URLValidator(["https", "http"])],
        help_text="A JSON-RPC endpoint. It often holds a key, so it is kept as a secret.",
    )
    pool = forms.CharField(
        initial=ETHEREUM_POOL,
        validators=[_ADDRESS],
        help_text="The one offered is Ethereum's. Each other chain has its own.",
    )
    wallet = forms.CharField(validators=[_ADDRESS], help_text="Its public address, never its key.")


_FORMS = {SourceKind.RISKSTATE: RiskStateForm, SourceKind.AAVE: AaveForm}


@page
def market(request: DeskRequest, account_id: int) -> HttpResponse:
    account = get_object_or_404(Account, pk=account_id)
    coins = MarketState.objects.filter(account=account)
    assets = sorted(coins.values_list("asset", flat=True), key=lambda name: (name != "BTC", name))
    chosen = [asset for asset in assets if asset == request.GET.get("asset")] or assets
    state = coins.get(asset=chosen[0]) if chosen else None
    context = {"title": "Market", "account": account, "assets": assets, "state": state}
    return render(request, "desk/markets/market.html", context | _today(account, state))


@page
@sensitive_post_parameters()
def sources(request: DeskRequest, account_id: int) -> HttpResponse:
    require(request.user, Action.ADMINISTER)
    account = get_object_or_404(Account, pk=account_id)
    entered = set(DataSource.objects.filter(account=account).values_list("kind", flat=True))
    cards = []
    for kind, form_class in _FORMS.items():
        form = form_class(request.POST if request.POST.get("kind") == kind else None)
        if form.is_valid():
            with refusals_on(form):
                set_source(account=account, kind=kind, settings=form.cleaned_data, by=request.user)
                said = f"The settings for {kind.label} are saved."
                return done(request, said, "desk:sources", account.pk)
        cards.append((kind, form, kind in entered))
    context = {"title": "Data sources", "account": account, "cards": cards}
    return render(request, "desk/markets/sources.html", context)


def _today(account: Account, state: MarketState | None) -> dict[str, Any]:
    ledger, facts = current_facts(account=account, by=Requester())
    policy = ledger.policy
    if state is None or policy.regime.source is None:
        return {"source": policy.regime.source}
    record, reading = state.record, state.record.reading
    facts = facts.model_copy(update={"regime": reading, "regime_problem": record.problem})
    shown: dict[str, Any] = {
        "source": policy.regime.source,
        "chart": regime_chart(record.bars, policy.regime),
        "fault": reading_fault(facts, policy),
    }
    if reading is None or shown["fault"]:
        return shown
    barred = [denial.message for action in Barred if (denial := bar_on(facts, policy, action))]
    if reading.no_adding:
        barred.append("The regime's source bars adding to a position.")
    return shown | {
        "reading": reading,
        "tests": [(regime, _test_of(regime, policy.regime)) for regime in reading.regimes],
        "barred": barred,
        "working": _working(record, policy.regime),
        "percent": plain(reading.max_size_fraction * 100),
        "limit": max(facts.funds.equity, ZERO) * reading.max_size_fraction if facts.funds else None,
        "used": totals_of(ledger.book.in_families([state.asset]), None).portfolio,
    }


def _working(record: MarketRecord, rules: MarketRegime) -> Classification | None:
    """None unless it comes to the limit in force, as it may not just after a change of policy."""
    closes, reading = [float(bar.close) for bar in record.bars], record.reading
    if reading is None or reading.source != "builtin" or len(closes) < DAYS_NEEDED:
        return None
    found = classify_at(closes, float(record.price or 0), rules)
    tightest = min(found, key=lambda result: result.max_size_fraction)
    return tightest if tightest.max_size_fraction == reading.max_size_fraction else None


def _test_of(regime: Regime, rules: MarketRegime) -> str:
    def percent(setting: str) -> str:
        return f"{plain(getattr(rules, setting) * 100)}%"

    return {
        Regime.PANIC: f"It fell at least {percent('panic_day_fall')} in a day or "
        f"{percent('panic_week_fall')} in a week, on one of the last 3 closes.",
        Regime.EUPHORIA: f"It is up at least {percent('euphoria_month_rise_alone')} in 30 days, or "
        f"up {percent('euphoria_month_rise')} and at {plain(rules.euphoria_times_mean)} times its "
        "200-day mean.",
        Regime.SQUEEZE: f"The last 20 closes lie within {percent('squeeze_band')}.",
        Regime.TREND: f"The 30-day change is at least {percent('trend_efficiency')} of the sum of "
        "the daily changes.",
        Regime.RANGE: "It shows no panic, euphoria, squeeze or trend.",
    }[regime]


def _trades_coins(account: Snapshot) -> bool:
    coins = {AssetClass.CRYPTO, AssetClass.PERPETUAL}
    return bool(account.policy and coins & set(account.policy.mandate.asset_classes))


urlpatterns = [
    path("accounts/<int:account_id>/market/", market, name="market"),
    path("accounts/<int:account_id>/market/sources/", sources, name="sources"),
]
account_links = [Link("Market", "desk:market", order=3, applies=_trades_coins)]
