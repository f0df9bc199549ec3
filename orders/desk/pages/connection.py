"""An account's broker connection: credentials, settings, sign-in and the check."""

from typing import Any
from urllib.parse import parse_qsl

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, reverse
from django.views.decorators.debug import sensitive_post_parameters

from brokers.connection.oauth import SignIn
from brokers.models import Account
from brokers.venues import venue_named
from guardrails_site.access.permissions import Action, require
from guardrails_site.errors import Refused
from guardrails_site.storage import vault
from orders.administration import connection as use
from orders.desk.connection_forms import CredentialsForm, LandingForm, SettingsForm, SignInForm
from orders.desk.navigation import Link
from orders.desk.page import DeskRequest, done, own_address, page, refusals_on
from orders.ledger import sql
from orders.monitoring.trial.runs import last_passed
from orders.reconciliation.selftest import problem_in

_SIGN_IN = "broker_sign_in"


@page
@sensitive_post_parameters()
def connection(request: DeskRequest, account_id: int) -> HttpResponse:
    require(request.user, Action.ADMINISTER)
    account = get_object_or_404(Account, pk=account_id)
    venue, login = venue_named(account.venue), use.readable_login(account)
    doing = request.POST.get("do", "")
    posted = {doing: request.POST}.get
    callback = own_address(request) + reverse("desk:broker_callback")
    forms: dict[str, Any] = {
        "credentials": CredentialsForm(
            posted("credentials"), venue, login.secrets if login else ()
        ),
        "settings": SettingsForm(posted("settings"), venue, account),
        "begin": SignInForm(posted("begin"), initial={"redirect_uri": callback}),
        "finish": LandingForm(posted("finish")),
    }
    probes = None
    if doing == "check":
        allow = "allow_refresh" in request.POST
        probes = use.check_connection(account=account, by=request.user, allow_refresh=allow)
    elif doing == "erase":
        use.erase_credentials(account=account, by=request.user)
        return done(request, "The credentials are erased.", "desk:connection", account.pk)
    elif doing in forms and forms[doing].is_valid():
        with refusals_on(forms[doing]):
            said = _submit(request, account, forms[doing])
            return done(request, said, "desk:connection", account.pk)

    begun_for, sign_in = _begun(request)
    context = {
        "title": "Connection",
        "account": account,
        "venue": venue,
        "obstacle": venue.obstacle(paper=account.paper),
        "forms": forms,
        # Not the login itself, so that no template can show a secret.
        "entered_at": login and login.entered_at,
        "signed_in": login and login.signed_in,
        "lapses_at": login and login.token and login.token.login_expires_at,
        "sign_in_url": sign_in.url if sign_in and begun_for == account.pk else None,
        "selftest": sql.snapshot(account).book.selftest,
        "probes": probes,
        "passed_trial": last_passed(account),
        "failed": probes and problem_in(probes),
    }
    return render(request, "desk/connection.html", context)


@page
def broker_callback(request: DeskRequest) -> HttpResponse:
    account_id, _ = _begun(request)
    if account_id is None:
        raise Refused("No sign-in is under way. Begin one on the account's connection page.")
    account = get_object_or_404(Account, pk=account_id)
    try:
        messages.success(request, _finish(request, account, request.META["QUERY_STRING"]))
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("desk:connection", account.pk)


def _submit(request: DeskRequest, account: Account, form: Any) -> str:
    by, typed = request.user, form.cleaned_data
    if isinstance(form, CredentialsForm):
        use.enter_credentials(account=account, by=by, secrets=typed)
        return "The credentials are stored, and will not be shown again."
    if isinstance(form, SettingsForm):
        erased = use.change_settings(account=account, by=by, settings=form.settings())
        return "The settings are saved." + " The credentials are erased: enter new ones." * erased
    if isinstance(form, SignInForm):
        sign_in = use.begin_sign_in(account=account, by=by, **typed)
        request.session[_SIGN_IN] = [account.pk, vault.seal(sign_in.model_dump_json())]
        return "Now follow the link to the broker."
    return _finish(request, account, typed["landed_at"].partition("?")[2].partition("#")[0])


def _finish(request: DeskRequest, account: Account, query: str) -> str:
    begun_for, sign_in = _begun(request)
    if sign_in is None or begun_for != account.pk:
        raise Refused("No sign-in is under way for this account. Begin again.")
    answer = dict(parse_qsl(query))
    use.finish_sign_in(account=account, by=request.user, sign_in=sign_in, answer=answer)
    del request.session[_SIGN_IN]
    return "You are signed in to the broker."


def _begun(request: DeskRequest) -> tuple[int | None, SignIn | None]:
    if _SIGN_IN not in request.session:
        return None, None
    account_id, sealed = request.session[_SIGN_IN]
    return account_id, SignIn.model_validate_json(vault.unseal(sealed))


urlpatterns = [
    path("accounts/<int:account_id>/connection/", connection, name="connection"),
    path("broker-callback/", broker_callback, name="broker_callback"),
]
account_links = [Link("Connection", "desk:connection", order=90, needs=Action.ADMINISTER)]
