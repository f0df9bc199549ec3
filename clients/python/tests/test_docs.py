"""The docs' snippets for the plain client. The others are run beside their frameworks' tests."""

import re
from types import SimpleNamespace

import pytest
from support import PAGE, ROOT, snippet


@pytest.fixture
def run(agent, monkeypatch):
    for name, value in agent.environment.items():
        monkeypatch.setenv(name, value)

    def run(name, **names):
        exec(snippet(name).replace("AAPL", agent.stock), names)
        return names

    return run


def test_the_client(agent, run, capsys):
    run("client")

    assert "The most you can buy is 50." in capsys.readouterr().out
    assert agent.sizes_at_broker() == [50]


def test_the_daily_job(agent, run):
    run("daily")
    run("daily")

    assert agent.sizes_at_broker() == [5]


def test_the_decorator(agent, run, capsys):
    def submit(symbol, side, qty, client_id):
        order = {"symbol": symbol, "side": side, "size": qty, "order_type": "market"}
        return {"id": agent.place_at_broker(**order, wire_id=client_id)}

    names = run("decorator", broker=SimpleNamespace(submit=submit))
    placed = names["buy"](agent.stock, 10)

    assert "ORDER_OVER_CAP" in capsys.readouterr().out
    assert agent.gate.orders()[0].broker_order_id == placed["id"]
    assert agent.sizes_at_broker() == [10]


def test_every_block_on_the_page_is_run():
    runners = [ROOT / "clients/test", *(ROOT / "clients/python/tests").glob("test_*.py")]
    code = "".join(path.read_text() for path in runners)
    names = re.findall(r"<!-- tested: (\S+) -->\n```\w", PAGE)

    assert len(names) == len(re.findall(r"```\w", PAGE))
    assert [
        name for name in names if not re.search(rf'(snippet|run)[( ]"?{name}["\s)]', code)
    ] == []
