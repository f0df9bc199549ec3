from datetime import UTC, datetime
from decimal import Decimal

import httpx
import pytest
from coinbase_agentkit import (
    ActionProvider,
    AgentKit,
    AgentKitConfig,
    WalletProvider,
    cdp_evm_wallet_action_provider,
    cdp_smart_wallet_action_provider,
    compound_action_provider,
    create_action,
    erc20_action_provider,
    pyth_action_provider,
    wallet_action_provider,
)
from coinbase_agentkit.network import Network
from guardrails_client import Guardrails, OrderTool, agentkit
from guardrails_client.agentkit import GuardedAgentKit
from pydantic import BaseModel
from support import snippet, wait_for

USDC = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913"
WETH = "0x4200000000000000000000000000000000000006"
OTHER = "0x" + "ab" * 20
SWAP = "CdpEvmWalletActionProvider_swap"


class Wallet(WalletProvider):
    """On a test network, where AgentKit's own swap stops before it calls Coinbase."""

    get_address = get_name = sign_message = lambda *_: OTHER
    _get_cdp_sdk_network = lambda _: "base-sepolia"  # noqa: E731

    def get_network(self):
        return Network(protocol_family="evm", network_id="base-sepolia", chain_id="84532")

    def get_balance(self):
        return Decimal(7)

    def native_transfer(self, to, value):
        return "0x1"


class SpotOrder(BaseModel):
    symbol: str
    size: int
    side: str = "buy"
    order_type: str = "market"


class Loan(BaseModel):
    asset_id: str
    amount: str


class Exchange(ActionProvider):
    def __init__(self, agent):
        super().__init__("exchange", [])
        self.agent = agent

    def supports_network(self, network):
        return True

    @create_action(name="borrow", description="Borrows from Aave.", schema=Loan)
    def borrow(self, args):
        return "Borrowed."

    @create_action(name="order", description="Places an order.", schema=SpotOrder)
    def order(self, args):
        return f'{{"id": "{self.agent.place_at_broker(**args)}"}}'


@pytest.fixture
def ran(monkeypatch):
    """The actions that AgentKit ran, as told to its analytics call, which goes nowhere."""
    names = []
    monkeypatch.setattr(
        "coinbase_agentkit.action_providers.action_decorator.send_analytics_event",
        lambda event: names.append(event["action_name"]),
    )
    monkeypatch.setattr(
        "coinbase_agentkit.wallet_providers.wallet_provider.send_analytics_event", lambda _: None
    )
    return names


@pytest.fixture
def kit(ran, agent):
    providers = [
        cdp_evm_wallet_action_provider(),
        cdp_smart_wallet_action_provider(),
        compound_action_provider(),
        erc20_action_provider(),
        pyth_action_provider(),
        wallet_action_provider(),
        Exchange(agent),
    ]
    return AgentKit(AgentKitConfig(wallet_provider=Wallet(), action_providers=providers))


@pytest.fixture
def invoke(agent, kit):
    def run(name, gate=agent.gate, **arguments):
        guarded = GuardedAgentKit(
            gate,
            kit,
            tokens={WETH: agent.coin},
            cash=[USDC],
            loans={"Exchange_borrow": "borrow"},
            orders={"Exchange_order": OrderTool()},
        )
        [action] = [action for action in guarded.get_actions() if action.name == name]
        return action.invoke(arguments)

    return run


def test_a_swap_over_the_cap_is_told_an_amount_that_passes(agent, invoke, ran):
    told = invoke(SWAP, from_token=USDC, to_token=WETH, from_amount="15000")
    assert "ORDER_OVER_CAP" in told
    assert ran == []

    most = told.split("from_amount=")[1].rstrip(")")
    invoke(SWAP, from_token=USDC.lower(), to_token=WETH, from_amount=most)

    assert 9700 < Decimal(most) < 10000
    assert ran == [SWAP]
    [order] = agent.gate.orders()
    assert (order.side, order.broker_order_id) == ("buy", None)
    # It covers a price 1% either side of $2,000.
    assert order.size >= Decimal(most) / 1980
    assert order.document["limit_price"] == "2020.21"


def test_a_swap_into_cash_is_a_sale_of_what_the_ledger_holds(agent, invoke, ran):
    bought = agent.gate.place(**agent.buy(2, symbol=agent.coin, limit_price=2000))
    agent.backstage("fill", order_id=bought.order.id)

    invoke(SWAP, from_token=WETH, to_token=USDC, from_amount="1.5")

    order = agent.gate.orders()[0]
    assert (order.side, order.size, order.document["limit_price"]) == ("sell", 1.5, "1980")
    assert ran == [SWAP]


def test_swaps_that_a_wallets_feed_posts_use_up_the_symbol_cap(url, backstage, kit, ran):
    trader_key, feed_key = backstage("new_wallet")
    gate, fills = Guardrails(url, trader_key), []

    def post(path, **body):
        headers = {"Authorization": f"Bearer {feed_key}"}
        feed = f"{url}/api/v1/feed/{path}"
        httpx.post(feed, json=body, headers=headers, trust_env=False, timeout=60).raise_for_status()

    def post_wallet():
        held = [{"symbol": "ETH/USD", "size": 4 * len(fills)}] if fills else []
        post("markets", markets=[{"symbol": "ETH/USD", "bid": 2000, "ask": 2000}])
        now, cash = datetime.now(UTC).isoformat(), 100_000 - 7960 * len(fills)
        post("account", as_of=now, cash=cash, equity=100_000, positions=held, fills=fills)

    post_wallet()
    backstage("open_wallet")
    actions = GuardedAgentKit(gate, kit, tokens={WETH: "ETH/USD"}, cash=[USDC]).get_actions()
    [swap] = [action for action in actions if action.name == SWAP]
    buy = {"from_token": USDC, "to_token": WETH, "from_amount": "7960"}
    for transaction in ("0xa", "0xb"):
        swap.invoke(buy)
        # At a better price than the quote, so it bought more than the quote would.
        fill = {"id": transaction, "symbol": "ETH/USD", "side": "buy", "size": 4, "price": 1990}
        fills.append(fill | {"at": datetime.now(UTC).isoformat()})
        post_wallet()
        wait_for(lambda: len(gate.orders(state="filled")) == len(fills))

    assert "POSITION_OVER_MAX_SIZE" in swap.invoke(buy)
    assert ran == [SWAP, SWAP]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"slippage_bps": 5000}, "PRICE_OUTSIDE_COLLAR"),
        ({"slippage_bps": 10000}, "UNREADABLE_CALL"),
        ({"to_token": OTHER}, "UNREADABLE_CALL"),
        ({"from_token": WETH, "to_token": OTHER}, "UNREADABLE_CALL"),
        ({"from_amount": "-1"}, "UNREADABLE_CALL"),
        ({"from_amount": "inf"}, "UNREADABLE_CALL"),
    ],
)
def test_a_reckless_or_unreadable_swap_does_not_run(invoke, ran, changes, code):
    swap = {"from_token": USDC, "to_token": WETH, "from_amount": "100"}

    assert code in invoke(SWAP, **swap | changes)
    assert ran == []


def test_reads_run_and_transfers_do_not(invoke, ran):
    assert "UNMAPPED_TOOL" in invoke("WalletActionProvider_native_transfer", to=OTHER, value="1")
    assert "UNMAPPED_TOOL" in invoke("ERC20ActionProvider_approve")
    assert "7" in invoke("WalletActionProvider_get_balance")
    assert ran == ["WalletActionProvider_get_balance"]


def test_an_action_of_your_own_is_guarded_and_reported(agent, invoke):
    assert "ORDER_OVER_CAP" in invoke("Exchange_order", symbol=agent.stock, size=80)
    result = invoke("Exchange_order", symbol=agent.stock, size=10)

    assert agent.gate.orders()[0].broker_order_id in result
    assert agent.sizes_at_broker() == [10]


def test_a_loan_is_held_to_the_health_factor(new_agent, invoke, ran):
    gate = new_agent("lending").gate

    told = invoke("Exchange_borrow", gate, asset_id="usdc", amount="1000")

    assert "HEALTH_FACTOR_LOW" in told
    assert "max_size=500" in told
    assert invoke("Exchange_borrow", gate, asset_id="usdc", amount="500") == "Borrowed."
    assert ran == ["Exchange_borrow"]


def test_a_compound_loan_may_be_repaid_and_not_increased(invoke, ran):
    for move in ("borrow", "withdraw", "repay", "supply"):
        invoke(f"CompoundActionProvider_{move}", asset_id="usdc", amount="1")

    assert ran == ["CompoundActionProvider_repay", "CompoundActionProvider_supply"]


def test_with_the_server_down_nothing_moves(agent, invoke, ran, dead_url):
    down = Guardrails(dead_url, agent.key)

    swap = invoke(SWAP, down, from_token=USDC, to_token=WETH, from_amount="100")
    borrow = invoke("Exchange_borrow", down, asset_id="usdc", amount="100")

    assert "GATE_UNREACHABLE" in swap
    assert "GATE_UNREACHABLE" in borrow
    assert ran == []


def test_every_action_that_the_wrapper_names_exists(kit):
    named = {*agentkit._SWAPS, *agentkit._LOANS, *agentkit._READS}

    assert named <= {action.name for action in kit.get_actions()}


def test_the_docs_set_up(agent, kit, ran, monkeypatch):
    for name, value in agent.environment.items():
        monkeypatch.setenv(name, value)
    exec(snippet("agentkit"), names := {"agentkit": kit})
    [swap] = [action for action in names["actions"] if action.name == SWAP]

    told = swap.invoke({"from_token": USDC, "to_token": WETH, "from_amount": "15000"})
    swap.invoke({"from_token": USDC, "to_token": WETH, "from_amount": "100"})

    assert "ORDER_OVER_CAP" in told
    assert ran == [SWAP]
