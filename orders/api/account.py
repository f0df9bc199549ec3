"""The calls about an account as a whole."""

from guardrails_site import clock
from orders.api import replies, shapes
from orders.api.base import AgentView
from orders.api.body import validate
from orders.api.errors import ApiError, ErrorCode
from orders.api.orders import own_orders
from orders.api.schema import documented
from orders.api.throttle import Budget
from orders.ledger import sql
from orders.models import Duty
from orders.trading.concerns import report_concern
from orders.trading.halts import halt_own_opens
from orders.trading.risk_state import current_facts
from orders.trading.sub_accounts import owners_names, sub_account
from policies.vocabulary.verdict import Effect


class Me(AgentView):
    @documented("get_me", reply=shapes.MeReply)
    def get(self) -> shapes.Json:
        """Whose key this is, and its duty on each account."""
        accounts = sorted(self.holder.accounts, key=lambda account: account.name)
        grants = [
            {"name": each.name, "paper": each.paper, "duty": self.holder.duties[each.pk]}
            for each in accounts
        ]
        return {"agent": self.holder.agent.name, "accounts": grants}


class Funds(AgentView):
    @documented("get_account", query=shapes.AccountQuery, reply=shapes.AccountReply)
    def get(self) -> shapes.AccountReply:
        """A trader's own equity, cash and profit. For any other key, the whole account's."""
        account = self.choose_account(self.parse_query(shapes.AccountQuery).account)
        agent = self.own_agent(account)
        return replies.account_reply(account, agent, sub_account(account, agent))


class Positions(AgentView):
    @documented("get_positions", query=shapes.AccountQuery, reply=shapes.PositionsReply)
    def get(self) -> shapes.PositionsReply:
        """A trader's own positions, at its own cost. For any other key, the whole account's."""
        account = self.choose_account(self.parse_query(shapes.AccountQuery).account)
        book, agent = sql.snapshot(account).book, self.own_agent(account)
        holdings = (book.of_agent(agent.pk) if agent else book).holdings
        held = [h for _, h in sorted(holdings.items()) if h.position or h.size]
        names = None if agent else owners_names(book)
        return shapes.PositionsReply(
            account=account.name,
            results=[replies.position_reply(holding, names) for holding in held],
            reconcile=replies.check_reply(book.reconcile, clock.now()),
        )


class RiskState(AgentView):
    @documented("get_risk_state", query=shapes.RiskQuery, reply=shapes.RiskStateReply)
    def get(self) -> shapes.RiskStateReply:
        """Halts, health and the room left under each limit."""
        query = self.parse_query(shapes.RiskQuery)
        account = self.choose_account(query.account)
        ledger, facts = current_facts(
            account=account,
            by=self.requester,
            symbol=query.symbol,
            strategy=query.strategy,
        )
        if query.symbol and facts.market is None:
            raise ApiError(ErrorCode.NOT_FOUND, f"The broker did not list {query.symbol}.")
        return replies.risk_state_reply(
            ledger, facts, strategy=query.strategy, own=self.own_agent(account) is not None
        )


class HaltOwnOpens(AgentView):
    budget = Budget.EXITS

    @documented("halt", body=shapes.HaltRequest, reply=shapes.HaltReply)
    def post(self) -> shapes.HaltReply:
        """Halt this agent's opens, and every open on the accounts where it holds a risk key. Only
        a person resumes them."""
        try:
            reason = self.parse(shapes.HaltRequest).reason
        except ApiError as error:
            # A kill switch that refuses to work over a misspelt field is no kill switch.
            reason = f"Its request could not be read: {error.message}"
        watched = [a for a in self.holder.accounts if self.holder.duties[a.pk] == Duty.RISK]
        halt_own_opens(agent=self.holder.agent, reason=reason, watched=watched)
        still_live = own_orders(self.holder).filter(live=True, effect=Effect.OPEN)
        return shapes.HaltReply(
            message="Your opens are halted until a person resumes them. You can still close.",
            unconfirmed_cancels=sorted(still_live.values_list("pk", flat=True)),
        )


class Concerns(AgentView):
    @documented("report_concern", body=shapes.ConcernRequest, reply=shapes.ConcernReply)
    def post(self) -> shapes.ConcernReply:
        """Tell the team of a suspected injection or any other worry."""
        document = self.read_json()
        # A warning must not be lost because the agent called its field something else.
        if isinstance(document, dict) and "message" not in document:
            said = [
                f"{name}: {text}"
                for name, text in document.items()
                if isinstance(text, str) and name != "account"
            ]
            document = {"account": document.get("account"), "message": "\n".join(said)}
        concern = validate(shapes.ConcernRequest, document, self.invalid)
        account = self.choose_account(concern.account) if concern.account else self.account
        incident = report_concern(agent=self.holder.agent, account=account, message=concern.message)
        return shapes.ConcernReply(incident_id=incident.pk, message="The team has been told.")
