"""The OAuth code flow: a person signs in at the venue, and the server keeps the token fresh."""

import base64
import hashlib
import secrets
from datetime import timedelta
from urllib.parse import urlencode

from pydantic import Field

from brokers.connection.credentials import Credentials, Token
from brokers.connection.descriptor import OAuth
from brokers.connection.replies import Wire
from brokers.connection.transport import Reply, Transport, judge_by_status
from brokers.errors import LoginExpired
from guardrails_site import clock
from guardrails_site.formats.values import Value

_SIGN_IN_AGAIN = "Sign in again on the account's connection page."


class SignIn(Value):
    """A sign-in that a person has begun."""

    url: str
    state: str
    client_id: str
    redirect_uri: str
    verifier: str


class _Registered(Wire):
    client_id: str


class _Granted(Wire):
    access_token: str = Field(min_length=1)
    expires_in: int = Field(default=900, gt=0, lt=10**9)
    refresh_token: str | None = None


def access_token(flow: OAuth, credentials: Credentials) -> str:
    """The bearer token, refreshed if it is due."""

    def renew(old: Token | None) -> Token:
        refresh = (old and old.refresh) or credentials.get("refresh_token")
        if not refresh:
            raise LoginExpired("Sign in on the account's connection page.")
        client_id = (old and old.client_id) or None
        grant = {"grant_type": "refresh_token", "refresh_token": refresh}
        token = _ask(flow, credentials, client_id, grant)
        return token.model_copy(update={"login_expires_at": old.login_expires_at}) if old else token

    return credentials.access_token(renew)


def begin_sign_in(flow: OAuth, credentials: Credentials, redirect_uri: str) -> SignIn:
    client_id = _register(flow, credentials, redirect_uri)
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
    query = {"response_type": "code", "client_id": client_id, "redirect_uri": redirect_uri}
    query |= _given(state=state, scope=flow.scope, resource=flow.resource)
    if flow.pkce:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
        query |= {"code_challenge": challenge.decode().rstrip("="), "code_challenge_method": "S256"}
    page = (credentials.account.paper and flow.paper_authorize_url) or flow.authorize_url
    return SignIn(
        url=f"{page}?{urlencode(query)}",
        state=state,
        client_id=client_id,
        redirect_uri=redirect_uri,
        verifier=verifier,
    )


def finish_sign_in(flow: OAuth, credentials: Credentials, sign_in: SignIn, code: str) -> Token:
    """The caller stores the token."""
    grant = {"grant_type": "authorization_code", "code": code, "redirect_uri": sign_in.redirect_uri}
    if flow.pkce:
        grant["code_verifier"] = sign_in.verifier
    client_id = sign_in.client_id if flow.register_url else None
    token = _ask(flow, credentials, client_id, grant)
    ends = clock.now() + flow.login_lasts if flow.login_lasts else None
    return token.model_copy(update={"login_expires_at": ends})


def _register(flow: OAuth, credentials: Credentials, redirect_uri: str) -> str:
    if flow.register_url is None:
        return credentials["client_id"]
    client = {
        "client_name": "trading-guardrails",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }
    reply = Transport(credentials, flow.register_url).log_in("", json=client)
    return reply.parse(_Registered).client_id


def _ask(
    flow: OAuth, credentials: Credentials, registered_id: str | None, grant: dict[str, str]
) -> Token:
    client_id = registered_id or credentials.get("client_id")
    headers = {}
    if flow.basic_auth:
        pair = f"{client_id}:{credentials['client_secret']}"
        headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    else:
        client_secret = credentials.get("client_secret")
        grant = grant | _given(client_id=client_id, client_secret=client_secret)
    grant = grant | _given(resource=flow.resource)
    url = (credentials.account.paper and flow.paper_token_url) or flow.token_url
    transport = Transport(credentials, url, lambda: headers, judge=_judge)
    reply = transport.log_in("", json=grant) if flow.json_body else transport.log_in("", form=grant)
    granted = reply.parse(_Granted)
    return Token(
        access=granted.access_token,
        expires_at=clock.now() + timedelta(seconds=granted.expires_in),
        refresh=granted.refresh_token or grant.get("refresh_token"),
        client_id=registered_id,
    )


def _judge(reply: Reply) -> None:
    # The body is left out: it can quote the code or the token.
    if reply.status in (400, 401, 403):
        raise LoginExpired(f"The broker refused the login (HTTP {reply.status}). {_SIGN_IN_AGAIN}")
    judge_by_status(reply, "asking for a token")


def _given(**fields: str | None) -> dict[str, str]:
    return {name: value for name, value in fields.items() if value}
