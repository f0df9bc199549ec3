"""Wraps a Coinbase AgentKit, which has no hook of its own before an action."""

from collections.abc import Callable, Collection, Mapping
from decimal import ROUND_DOWN, ROUND_UP, Decimal
from functools import partial
from typing import Any

from coinbase_agentkit import Action, AgentKit
from pydantic import ValidationError

from guardrails_client import exchange
from guardrails_client.clearance import NotAllowed, refusal_text
from guardrails_client.client import Guardrails
from guardrails_client.errors import Code, GuardrailsError
from guardrails_client.guard import Guard
from guardrails_client.intent import LoanAction
from guardrails_client.order_tool import OrderTool, ToolMap
from guardrails_client.replies import Document, amount

Arguments = dict[str, Any]

_SWAPS = ("CdpEvmWalletActionProvider_swap", "CdpSmartWalletActionProvider_swap")
# Not Compound's borrow or withdraw: the health factor that the server reads is Aave's.
_LOANS: dict[str, LoanAction] = {
    "CompoundActionProvider_repay": "repay",
    "CompoundActionProvider_supply": "supply",
}
_READS = (
    "CdpEvmWalletActionProvider_get_swap_price",
    "CdpSmartWalletActionProvider_get_swap_price",
    "CompoundActionProvider_get_portfolio",
    "ERC20ActionProvider_get_allowance",
    "ERC20ActionProvider_get_balance",
    "ERC20ActionProvider_get_token_address",
    "PythActionProvider_fetch_price",
    "PythActionProvider_fetch_price_feed",
    "WalletActionProvider_get_balance",
    "WalletActionProvider_get_wallet_details",
)


class GuardedAgentKit:
    """Use its `get_actions()` in place of the kit's. Transfers, approvals and payments move money
    too, so an action that is not known to the wrapper or listed here is refused.

    `tokens` gives the gate's symbol for each token address that may be traded, and `cash` the
    addresses of the coins that count as the account's currency. `loans` says what each of your
    Aave actions does with its `asset_id` and `amount`.
    """

    def __init__(
        self,
        gate: Guardrails,
        kit: AgentKit,
        *,
        tokens: Mapping[str, str] | None = None,
        cash: Collection[str] = (),
        account: str | None = None,
        loans: Mapping[str, LoanAction] | None = None,
        orders: Mapping[str, OrderTool] | None = None,
        unguarded: Collection[str] = (),
    ) -> None:
        self._gate, self._guard, self._kit, self._account = gate, Guard(gate), kit, account
        self._tokens = {address.lower(): symbol for address, symbol in (tokens or {}).items()}
        self._cash = {address.lower() for address in cash}
        self._loans = {**_LOANS, **(loans or {})}
        self._tools = ToolMap(orders or {}, unguarded)

    def get_actions(self) -> list[Action]:
        return [
            action.model_copy(update={"invoke": partial(self._invoke, action)})
            for action in self._kit.get_actions()
        ]

    def _invoke(self, action: Action, given: Arguments) -> str:
        try:
            run = self._clear(action, given)
        except GuardrailsError as error:
            return refusal_text(error)
        return run()

    def _clear(self, action: Action, given: Arguments) -> Callable[[], str]:
        if action.name in _SWAPS:
            arguments = _validated(action, given)
            self._clear_swap(arguments)
        elif action.name in self._loans:
            arguments = _validated(action, given)
            asset, move = arguments["asset_id"].upper(), self._loans[action.name]
            decision = self._gate.authorize_loan(
                move, asset, arguments["amount"], account=self._account
            )
            if not decision:
                raise NotAllowed(decision)
        elif action.name not in _READS and (tool := self._tools.find(action.name)):
            return self._clear_order(action, tool, _validated(action, given))
        else:
            arguments = given
        return partial(action.invoke, arguments)

    def _clear_order(
        self, action: Action, tool: OrderTool, arguments: Arguments
    ) -> Callable[[], str]:
        clearance = self._guard.clear(tool, arguments)

        def run() -> str:
            result: str = action.invoke(arguments | clearance.changes)
            self._guard.report(tool, clearance, result)
            return f"{clearance.notice}\n{result}" if clearance.notice else result

        return run

    def _clear_swap(self, swap: Arguments) -> None:
        """A swap is judged as a limit order at the worst price that its slippage accepts.

        Nothing is reported: a transaction's hash is not an order id at the account's broker.
        """
        spent, bought = swap["from_token"].lower(), swap["to_token"].lower()
        buying = spent in self._cash
        symbol = self._tokens.get(bought if buying else spent)
        if symbol is None or not (buying or bought in self._cash):
            raise GuardrailsError(
                Code.UNREADABLE_CALL,
                f"A swap must be between cash ({', '.join(sorted(self._cash))}) and one of these "
                f"tokens: {', '.join(self._tokens)}.",
            )
        try:
            size = amount(swap["from_amount"])
        except (ValueError, ArithmeticError):
            raise GuardrailsError(Code.UNREADABLE_CALL, "from_amount must be a number.") from None
        kept = 1 - Decimal(swap["slippage_bps"]) / 10_000
        if kept <= 0:
            raise GuardrailsError(Code.UNREADABLE_CALL, "slippage_bps must be under 10000.")

        query = {"symbol": symbol, "account": self._account}
        bid, ask, lot, tick = self._gate.run(exchange.get("/risk-state", _read_market, query))
        lowest, highest = bid * kept, ask / kept
        if buying:
            # A better price buys more, and a fill larger than its authorization matches none.
            size, limit = _to_step(size / lowest, lot, ROUND_UP), _to_step(highest, tick, ROUND_UP)
        else:
            limit = _to_step(lowest, tick, ROUND_DOWN)
        order = {"side": "buy" if buying else "sell", "size": size, "limit_price": limit}
        try:
            self._guard.clear(OrderTool(), {**query, **order, "order_type": "limit"})
        except NotAllowed as refusal:
            if buying and refusal.decision.max_size:
                most = _to_step(refusal.decision.max_size * lowest, Decimal("0.01"), ROUND_DOWN)
                refusal.message += f" (from_amount={most:f})"
            raise


def _validated(action: Action, given: Arguments) -> Arguments:
    """The arguments as the action will read them. `invoke` itself checks nothing."""
    if action.args_schema is None:
        return given
    try:
        arguments: Arguments = action.args_schema.model_validate(given).model_dump()
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors())
        raise GuardrailsError(Code.UNREADABLE_CALL, "; ".join(faults)) from None
    return arguments


def _read_market(state: Document) -> tuple[Decimal, Decimal, Decimal, Decimal]:
    quote, instrument = state["symbol"]["quote"], state["symbol"]["instrument"]
    if quote is None or min(amount(quote["bid"]), amount(quote["ask"])) <= 0:
        raise GuardrailsError(Code.UNREADABLE_CALL, "The server has no price to value the swap at.")
    bid, ask = amount(quote["bid"]), amount(quote["ask"])
    return bid, ask, amount(instrument["lot"]), amount(instrument["tick"])


def _to_step(figure: Decimal, step: Decimal, rounding: str) -> Decimal:
    return (figure / step).to_integral_value(rounding) * step
