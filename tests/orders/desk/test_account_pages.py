import re

import pytest
from django.test import Client

from brokers.models import Account
from guardrails_site.access.models import Person, Role
from guardrails_site.access.second_factor import DEMO_LOGINS
from guardrails_site.audit.models import Event
from tests.orders.desk.support import logged_in, text_of
from tests.support.gate import stop

pytestmark = pytest.mark.django_db


def post(path, **form):
    return text_of(logged_in().post(f"/admin/{path}/", form, follow=True))


def status_with(key):
    return Client().get("/api/v1/positions", headers={"Authorization": f"Bearer {key}"}).status_code


def test_a_person_closes_a_position_during_a_halt_and_its_stop_goes(open_gate):
    gate = open_gate(positions={"AAPL": {"size": 10}})
    resting = gate.place(stop(10, 190))
    gate.step(halt=True)
    close = f"accounts/{gate.account.pk}/close"

    assert "There is no position in MSFT" in post(close, symbol="MSFT")
    assert "must be a symbol" in post(close, symbol="<b>")
    assert "The order to sell 10 AAPL was sent" in post(close, symbol="AAPL")
    assert (gate.state(resting), len(gate.sent())) == ("canceled", 2)


def test_the_server_manages_what_is_handed_over_unless_it_is_paused(open_gate):
    gate = open_gate(positions={"AAPL": {"size": 10, "own": False}})

    def managed_after(page, action):
        post(f"accounts/{gate.account.pk}/{page}", action=action, symbol="AAPL", reason="Why.")
        gate.run("reconcile")
        return gate.book().manages(gate.book().holdings["AAPL"])

    assert managed_after("hand-over", "hand_over")
    assert not managed_after("pause", "pause")
    assert "own closes are paused" in text_of(logged_in().get("/admin/"))
    assert managed_after("pause", "unpause")
    assert not managed_after("hand-over", "take_back")


def test_an_account_is_refused_a_taken_name_and_a_mode_that_its_venue_lacks(gate):
    form = {"venue": "simulator", "currency": "usd"}

    assert "already an account called" in post("accounts/new", name="MAIN", paper="paper", **form)
    assert "has no live accounts" in post("accounts/new", name="real", paper="live", **form)
    assert "Adopt its positions" in post("accounts/new", name="next", paper="paper", **form)
    added = Account.objects.get(name="next")
    assert (added.shadow, added.paper, added.currency) == (True, True, "USD")


def test_the_demo_takes_no_real_broker(settings, tmp_path):
    settings.DATA_DIR = tmp_path
    (tmp_path / DEMO_LOGINS).touch()

    said = post("accounts/new", name="real", venue="alpaca", paper="live", currency="USD")

    assert ("keeps to the simulator" in said, Account.objects.exists()) == (True, False)


def test_a_key_is_shown_once_and_stops_with_its_grant_or_when_revoked(gate):
    account = gate.account.pk
    shown = post("agents/new", name="new", owner=gate.person.pk, accounts=account, duty="reader")
    key = re.search(r"tg_[\w-]{43}", shown)[0]
    agent = gate.person.agents.get(name="new")
    assert status_with(key) == 200
    assert key not in logged_in().get(f"/admin/agents/{agent.pk}/").content.decode()
    assert not Event.objects.filter(record__contains=key).exists()

    post(f"agents/{agent.pk}/accounts/{account}", duty="none")
    assert status_with(key) == 403
    [change] = gate.events("grant.changed")
    assert (change.data["before"], change.data["after"]) == ("reader", None)
    post(f"agents/keys/{agent.keys.get().pk}/revoke")
    assert status_with(key) == 401


def test_an_invited_person_chooses_a_password_and_a_promotion_asks_for_a_code(client):
    link = re.search(r"/admin/join/\S+", post("people/new", username="kim", role="viewer"))[0]
    assert "already a person called" in post("people/new", username="Kim", role="viewer")
    new = dict.fromkeys(["new_password1", "new_password2"], "a long passphrase")
    client.post(client.get(link).url, new)
    assert client.get("/admin/").status_code == 200

    post(f"people/{Person.objects.get(username='kim').pk}", role="risk_manager")

    assert client.get("/admin/").url.startswith("/admin/code/")
    change = Event.objects.get(kind="person.role_changed")
    assert change.data == {"before": "viewer", "after": "risk_manager"}


@pytest.mark.parametrize("action", ["switch", "reset"])
def test_switching_a_person_off_or_resetting_them_ends_their_session(action):
    theirs = logged_in(Role.REVIEWER)

    post(f"people/{theirs.person.pk}/{action}", action="off")

    assert theirs.get("/admin/").url.startswith("/admin/login/")


def test_an_administrator_cannot_remove_themselves():
    me = logged_in().person

    assert "cannot do this to yourself" in post(f"people/{me.pk}", role="viewer")
    assert "cannot do this to yourself" in post(f"people/{me.pk}/switch", action="off")
    me.refresh_from_db()
    assert (me.role, me.is_active) == (Role.ADMINISTRATOR, True)


def test_a_new_password_ends_the_other_sessions():
    person = logged_in().person
    person.set_password("the old passphrase")
    person.save()
    here, elsewhere = logged_in(), logged_in()
    new = dict.fromkeys(["new_password1", "new_password2"], "a long passphrase")

    here.post("/admin/profile/", {"old_password": "the old passphrase", **new})

    assert (here.get("/admin/").status_code, elsewhere.get("/admin/").status_code) == (200, 302)
    assert Event.objects.filter(kind="person.password_set").count() == 1
