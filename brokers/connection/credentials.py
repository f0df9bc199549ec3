"""An account's credentials and tokens, sealed with a key that is not in the database."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta

from pydantic import AwareDatetime, BaseModel, Field

from brokers.errors import BrokerError, BrokerUnavailable, LoginExpired, WrongMode
from brokers.models import Account, StoredLogin
from guardrails_site import clock
from guardrails_site.context import set_to
from guardrails_site.errors import Refused
from guardrails_site.formats.ids import new_id
from guardrails_site.formats.values import Value
from guardrails_site.storage import vault
from guardrails_site.storage.locks import locked, only_runner

REFRESHED_EARLY_BY = timedelta(minutes=2)
# Venues block an address that keeps failing to log in.
REFUSED_LOGIN_RETRIED_AFTER = timedelta(minutes=10)
# A new token that is refused is not stale, and another would fare no better.
_NEW_FOR = timedelta(seconds=30)
_REFRESH_WAIT_SECONDS = 8

_may_refresh: ContextVar[bool] = ContextVar("may_refresh", default=True)


class Token(Value):
    access: str = Field(min_length=1, repr=False)
    expires_at: AwareDatetime
    refresh: str | None = Field(default=None, repr=False)
    # When a person must sign in again.
    login_expires_at: AwareDatetime | None = None
    # For a client that registered itself.
    client_id: str | None = None
    issued_at: AwareDatetime = Field(default_factory=clock.now)


class Login(BaseModel):
    # New whenever a person changes it, so that a refresh under way cannot undo their change.
    edition: str = Field(default_factory=lambda: new_id("login"))
    paper: bool
    entered_at: AwareDatetime = Field(default_factory=clock.now)
    secrets: dict[str, str] = Field(default={}, repr=False)
    token: Token | None = None
    refused_at: AwareDatetime | None = None
    refusal: str = ""

    @property
    def signed_in(self) -> bool:
        if self.token is None or self.refused_at:
            return False
        return self.token.login_expires_at is None or clock.now() < self.token.login_expires_at


def refresh_forbidden() -> AbstractContextManager[None]:
    """A refresh can use up a token that another copy of the installation depends on."""
    return set_to(_may_refresh, False)


def may_refresh() -> bool:
    return _may_refresh.get()


def read_login(account: Account) -> Login | None:
    row = StoredLogin.objects.filter(account=account).first()
    return Login.model_validate_json(vault.unseal(row.sealed)) if row else None


def store_login(account: Account, secrets: Mapping[str, str], token: Token | None = None) -> None:
    """Replaces all that was stored."""
    with _login_lock(account):
        _write(account, Login(paper=account.paper, secrets=dict(secrets), token=token))


def erase_login(account: Account) -> None:
    with _login_lock(account):
        StoredLogin.objects.filter(account=account).delete()


def _login_lock(account: Account) -> AbstractContextManager[None]:
    # Not the account's lock: a rotated token would be lost if a busy account timed it out.
    return locked(f"login:{account.pk}")


def _write(account: Account, login: Login) -> None:
    StoredLogin(account=account, sealed=vault.seal(login.model_dump_json())).save()


class Credentials:
    """An adapter's view of the login, read when first needed."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self._login: Login | None = None
        self._seen: set[str] = set()

    def try_out(self, secrets: Mapping[str, str]) -> None:
        """Go by secrets that have not been stored."""
        self._remember(Login(paper=self.account.paper, secrets=dict(secrets)))

    def __getitem__(self, name: str) -> str:
        if secret := self.get(name):
            return secret
        raise LoginExpired(f"Enter the {name.replace('_', ' ')} on the account's connection page.")

    def get(self, name: str) -> str | None:
        return self._read().secrets.get(name)

    def known_secrets(self) -> set[str]:
        """Every secret that has passed through here, for removing from what is recorded."""
        return self._seen

    def login_expires_at(self) -> datetime | None:
        token = self._read().token
        return token.login_expires_at if token else None

    def access_token(self, renew: Callable[[Token | None], Token]) -> str:
        """A token good for now. One process at a time calls `renew` with the stored one.

        Its answer is stored before anyone uses it, since a refresh token may be good only once.
        """
        token = self._read().token
        if token and not _is_due(token):
            return token.access
        usable = token if token and clock.now() < token.expires_at else None
        try:
            return self._refresh(renew, wait=usable is None).access
        except BrokerError:
            if usable is None:
                raise
            return usable.access

    def discard_token(self) -> bool:
        """The venue refused the token. Returns whether another is worth trying."""
        token, now = self._login and self._login.token, clock.now()
        if not token or not may_refresh() or now - token.issued_at < _NEW_FOR:
            return False
        with self._editing() as login:
            if login.token and login.token.access == token.access:
                login.token = login.token.model_copy(update={"expires_at": now})
        return True

    def _refresh(self, renew: Callable[[Token | None], Token], *, wait: bool) -> Token:
        if not may_refresh():
            raise LoginExpired("The access token needs refreshing, which was not allowed.")
        seconds = _REFRESH_WAIT_SECONDS if wait else 0
        with only_runner(f"token:{self.account.pk}", wait_seconds=seconds) as alone:
            login = self._read(again=True)
            if login.token and not _is_due(login.token):
                return login.token
            if not alone:
                raise BrokerUnavailable("Another process is still refreshing the access token.")
            if login.refused_at and clock.now() - login.refused_at < REFUSED_LOGIN_RETRIED_AFTER:
                raise LoginExpired(login.refusal)
            try:
                token = renew(login.token)
            except LoginExpired as error:
                with self._editing() as stored:
                    if stored.edition == login.edition:
                        stored.refused_at, stored.refusal = clock.now(), str(error)
                raise
            with self._editing() as stored:
                if stored.edition != login.edition:
                    raise BrokerUnavailable("The credentials were changed during a refresh.")
                stored.token, stored.refused_at = token, None
            return token

    @contextmanager
    def _editing(self) -> Iterator[Login]:
        with _login_lock(self.account):
            login = self._read(again=True)
            yield login
            _write(self.account, login)
        self._remember(login)

    def _read(self, *, again: bool = False) -> Login:
        if self._login and not again:
            return self._login
        try:
            login = read_login(self.account)
        except Refused as error:
            raise LoginExpired(str(error)) from None
        login = login or Login(edition="", paper=self.account.paper)
        if login.paper != self.account.paper:
            kind = "paper" if login.paper else "live"
            raise WrongMode(f"The credentials were entered for a {kind} account. Enter new ones.")
        self._remember(login)
        return login

    def _remember(self, login: Login) -> None:
        self._login = login
        self._seen.update(login.secrets.values())
        if login.token:
            self._seen.update(filter(None, (login.token.access, login.token.refresh)))


def _is_due(token: Token) -> bool:
    early = min(REFRESHED_EARLY_BY, (token.expires_at - token.issued_at) / 4)
    return clock.now() >= token.expires_at - early
