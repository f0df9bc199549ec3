"""Rebalancing to target shares of the agent's equity."""

from collections.abc import Sequence

from pydantic import Field

from brokers.protocol import Side
from guardrails_site.formats.amounts import Exact
from guardrails_site.formats.values import Value
from orders.api.base import AgentView
from orders.api.errors import ApiError, ErrorCode
from orders.api.replies import decision_reply
from orders.api.schema import documented
from orders.api.shapes import DecisionReply, Json
from orders.api.waiting import Wait
from orders.models import Duty
from orders.models.rebalance import Move, Progress, Rebalance
from orders.rebalancing.start import rebalance
from policies.vocabulary.intent import Targets


class MoveReply(Value):
    symbol: str
    side: Side
    size: Exact
    filled_size: Exact
    price: Exact = Field(description="The mid that it was sized at.")
    position_after: Exact


class RebalanceReply(Value):
    id: str | None = Field(description="Null if nothing was started.")
    state: Progress | None
    note: str
    trades: list[MoveReply] = Field(description="The sales first.")


class RebalanceDecision(DecisionReply):
    rebalance: RebalanceReply


class RebalanceQuery(Value):
    wait: Wait = 0


class Rebalances(AgentView):
    @documented("rebalance", body=Targets, reply=RebalanceDecision)
    def post(self) -> Json:
        """Decide all its trades as one. If they are allowed, the server carries them out."""
        asked = self.parse(Targets)
        account = self.choose_account(asked.account, Duty.TRADER)
        done = rebalance(account=account, agent=self.holder.agent, asked=asked)
        reply, started = decision_reply(done.answer, preview=asked.preview), done.rebalance
        if started and started.ended_at is None:
            reply["message"] += " Do not send it again; follow it with GET /rebalance/{id}."
        elif started and reply["allowed"]:
            reply["message"] += f" It is {started.state}. {started.note}".rstrip()
        return reply | {"rebalance": _reply(done.moves, started).model_dump(mode="json")}


class RebalanceDetail(AgentView):
    @documented("get_rebalance", query=RebalanceQuery, reply=RebalanceReply)
    def get(self, id: str) -> RebalanceReply:
        """How far it has got. With `wait`, once it has ended."""
        query, holder = self.parse_query(RebalanceQuery), self.holder
        own = Rebalance.objects.filter(pk=id, agent=holder.agent, account__in=holder.accounts)
        if (found := own.first()) is None:
            raise ApiError(ErrorCode.NOT_FOUND, "This agent has no rebalance with that id.")
        if query.wait and not found.ended_at:
            found = self.wait(query.wait, own.get, lambda now: now.ended_at)
        return _reply(found.work.moves, found)


def _reply(moves: Sequence[Move], started: Rebalance | None) -> RebalanceReply:
    orders = started.orders() if started else []
    trades = [
        MoveReply(
            **move.model_dump(exclude={"held"}),
            filled_size=move.filled_by(orders),
            position_after=move.held + move.size * move.side.sign,
        )
        for move in moves
    ]
    if started is None:
        return RebalanceReply(id=None, state=None, note="", trades=trades)
    state = Progress(started.state)
    return RebalanceReply(id=started.id, state=state, note=started.note, trades=trades)
