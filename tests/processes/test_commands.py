"""The commands, as a user runs them."""

import json
import os
import re
import signal
import socket
import subprocess

import httpx
import pytest

from tests.support.gate import buy
from tests.support.server import ROOT, agent_client, descendants, free_port, wait_for

pytestmark = pytest.mark.processes

CORE = ROOT / "tests/scenarios/core"


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def test_the_demo_answers_the_readme_s_requests_and_outlives_its_children(installation):
    supervisor, demo = installation.start_demo()
    client = agent_client(demo["url"], demo["agents"]["trader"])

    bodies = re.findall(r"-d '(\{.*\})'", (ROOT / "README.md").read_text())
    allowed, blocked = (client.post("orders", content=body).json() for body in bodies)
    assert (allowed["allowed"], allowed["order"]["state"]) == (True, "filled")
    assert blocked["reason_codes"][0] == "ORDER_OVER_CAP"
    assert client.post("preview", content=iter([bodies[1].encode()])).status_code == 200
    assert client.post("orders", content=iter([b" " * 70_000])).status_code == 413

    with agent_client(demo["url"], demo["agents"]["stock-bot"]) as bot:
        wait_for(
            lambda: {o["state"] for o in bot.get("orders").json()["results"]} >= {"filled", "held"}
        )

    first = descendants(supervisor.pid)
    for pid in first:
        os.kill(pid, signal.SIGKILL)
    read_at = wait_for(lambda: client.get("positions").json()["reconcile"]["at"])
    wait_for(lambda: client.get("positions").json()["reconcile"]["at"] > read_at)

    second = descendants(supervisor.pid)
    supervisor.terminate()
    assert supervisor.wait(60) == 0
    assert [
        command for pid, command in second.items() if "ps -" not in command and is_running(pid)
    ] == []
    assert (installation.folder / "demo.json").stat().st_mode & 0o777 == 0o600
    output = installation.log.read_text()
    assert [s for s in (*demo["users"].values(), *demo["agents"].values()) if s in output] == []
    assert "Traceback" not in output
    for check in ("audit_verify", "replay"):
        assert installation.run(check).returncode == 0


def test_a_restart_keeps_the_keys_the_ledger_the_halt_and_the_loss(installation):
    supervisor, demo = installation.start_demo("--scenario", CORE / "open-loss.toml")
    installation.python(
        "from brokers.models import Account; from brokers.simulator.floor import trading_floor\n"
        "from decimal import Decimal\n"
        "with trading_floor(Account.objects.get()) as floor:\n"
        "    floor.exchange.listed['AAPL'].bid = floor.exchange.listed['AAPL'].ask = Decimal(190)"
    )
    with agent_client(demo["url"], demo["agents"]["trader"]) as client:
        wait_for(lambda: client.get("risk-state").json()["reason_codes"] == ["DAILY_LOSS_LIMIT"])
        client.post("halt")

    children = descendants(supervisor.pid)
    supervisor.kill()
    wait_for(lambda: not any(is_running(pid) for pid in children))
    _, again = installation.start_demo()

    assert (again["users"], again["agents"]) == (demo["users"], demo["agents"])
    with agent_client(again["url"], demo["agents"]["trader"]) as client:
        reply = client.post("orders", json=buy(1, "MSFT", 400)).json()
        assert reply["reason_codes"] == ["HALTED", "DAILY_LOSS_LIMIT"]
        assert client.get("positions").json()["results"][0]["size"] == "100"


def test_serve_leads_to_the_first_administrator_and_keeps_the_demo_out(installation):
    port = free_port()
    installation.start("serve", "--port", port)
    wait_for(lambda: "set-up code is in" in installation.log.read_text())
    code = (installation.folder / "setup_code").read_text()
    browser = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30)

    def sign_up(code):
        browser.get("/welcome")
        form = {
            "code": code,
            "username": "owner",
            "csrfmiddlewaretoken": browser.cookies["csrftoken"],
        }
        return browser.post(
            "/welcome", data=form | dict.fromkeys(["password1", "password2"], "a long passphrase")
        )

    assert "not the code" in sign_up("a guess").text
    assert sign_up(code).is_redirect
    assert browser.get("/welcome").is_redirect
    assert code not in installation.log.read_text()
    assert installation.folder.stat().st_mode & 0o777 == 0o700
    refused = installation.run("demo", "--port", free_port())
    assert (refused.returncode, "folder of its own" in refused.stderr) == (1, True)


def test_behind_tls_the_deployment_checks_pass_and_pages_insist_on_https(installation):
    installation.environment["GUARDRAILS_PUBLIC_URL"] = "https://desk.example.com/"

    said = installation.python(
        "from django.core.management import call_command; from django.test import Client\n"
        "call_command('check', deploy=True, fail_level='WARNING')\n"
        "local = Client(headers={'Host': '127.0.0.1'})\n"
        "proxied = Client(headers={'Host': 'desk.example.com', 'X-Forwarded-Proto': 'https'})\n"
        "print(local.get('/admin/').url, local.get('/api/v1/orders').status_code)\n"
        "print(proxied.get('/admin/').url)"
    )

    assert said.splitlines() == [
        "System check identified no issues (0 silenced).",
        "https://desk.example.com/admin/ 401",
        "/admin/login/?next=/admin/",
    ]


def test_a_port_in_use_is_named(installation):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = installation.run("serve", "--port", taken.getsockname()[1])

    assert (refused.returncode, "Choose one with --port" in refused.stderr) == (1, True)


def test_drill_reports_each_file_and_touches_no_real_data(installation, tmp_path):
    files = [CORE / "split-order.toml", tmp_path / "missing.toml", CORE / "lost-reply.toml"]

    done = installation.run("drill", "--json", *files)

    first, missing, last = json.loads(done.stdout)
    assert done.returncode == 1
    assert [first["passed"], missing["passed"], last["passed"]] == [True, False, True]
    assert "cannot be read" in missing["error"]
    assert last["steps"][4] == {
        "status": None,
        "reply": None,
        "positions": {"AAPL": "10"},
        "broker_orders": [{"symbol": "AAPL", "side": "buy", "size": "10", "state": "filled"}],
    }
    assert not installation.folder.exists()
