"""Codes from an authenticator app (TOTP)."""

from django.conf import settings
from django.http import HttpRequest
from django_otp.oath import TOTP

from guardrails_site.access.models import Authenticator, Person
from guardrails_site.access.people import record
from guardrails_site.access.permissions import ALLOWED, Action
from guardrails_site.audit import chain, tally
from guardrails_site.errors import Refused
from guardrails_site.storage import datadir, vault
from guardrails_site.storage.locks import locked

# `demo` writes this file once it has filled an empty database.
DEMO_LOGINS = "demo_logins.json"
_WRONG = "That code is wrong or was already used. Check the app's clock, and try its next code."


def is_demo() -> bool:
    """Only the data folder says so: no database row and no request can."""
    folder = settings.DATA_DIR
    served = (folder / datadir.SERVE_MARK).exists() or settings.PUBLIC_URL
    return bool((folder / DEMO_LOGINS).exists() and not served)


def is_required(person: Person) -> bool:
    return bool(ALLOWED[person.role] - {Action.EXPORT}) and not is_demo()


def has_authenticator(person: Person) -> bool:
    return bool(Authenticator.objects.filter(user=person).exists())


def is_due(request: HttpRequest) -> bool:
    """Whether this person, who has given their password, must still give a code."""
    person = request.user
    assert isinstance(person, Person)
    if getattr(person, "otp_device", None):
        return False
    return is_required(person) or has_authenticator(person)


def add_authenticator(*, person: Person, key: str, code: int) -> Authenticator:
    totp = TOTP(bytes.fromhex(key))
    if not totp.verify(code, tolerance=1):
        raise Refused(_WRONG)
    with locked(chain.INSTALLATION):
        if has_authenticator(person):
            raise Refused("You have set up an authenticator already. Use a code from that one.")
        record("person.authenticator_added", person, person.actor)
        device: Authenticator = Authenticator.objects.create(
            user=person, key="", sealed_key=vault.seal(key), last_t=totp.t()
        )
    return device


def check_code(*, person: Person, code: int) -> Authenticator:
    """Each code works once, and each wrong one doubles the wait before the next."""
    with locked(chain.INSTALLATION):
        device: Authenticator = Authenticator.objects.get(user=person)
        allowed, _ = device.verify_is_allowed()
        if device.verify_token(code):
            record("person.code_accepted", person, person.actor)
            return device
    # Raised after the commit, which counts the failure.
    tally.count("login.code_failed", person.actor)
    raise Refused(_WRONG if allowed else "Too many wrong codes. Wait a little, then try again.")
