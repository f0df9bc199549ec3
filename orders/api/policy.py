"""The calls of a key that keeps an account's policy in step with a file. None of them signs."""

from guardrails_site.errors import Refused
from orders.administration import policy_files
from orders.api.base import AgentView
from orders.api.errors import ApiError
from orders.api.schema import documented
from orders.api.shapes import AccountQuery
from orders.models import Duty
from policies.document.toml_files import read_toml
from policies.policy import Policy
from policies.vocabulary.intent import Prose


class PolicyDiffRequest(AccountQuery):
    toml: str


class PolicyProposalRequest(PolicyDiffRequest):
    reason: Prose


class PolicyView(AgentView):
    def read_policy(self, asked: PolicyDiffRequest) -> Policy:
        try:
            return read_toml(asked.toml.encode(errors="replace"))
        except Refused as fault:
            raise ApiError(self.invalid, str(fault)) from None


class Export(PolicyView):
    @documented("export_policy", query=AccountQuery, reply=policy_files.PolicyFile)
    def get(self) -> policy_files.PolicyFile:
        """The policy as TOML, without any temporary raise."""
        account = self.choose_account(self.parse_query(AccountQuery).account, Duty.POLICY)
        return policy_files.export_policy(account)


class Diff(PolicyView):
    @documented("diff_policy", body=PolicyDiffRequest, reply=policy_files.Comparison)
    def post(self) -> policy_files.Comparison:
        """What a file would change."""
        asked = self.parse(PolicyDiffRequest)
        account = self.choose_account(asked.account, Duty.POLICY)
        return policy_files.compare_policy(account, self.read_policy(asked))


class Propose(PolicyView):
    @documented("propose_policy", body=PolicyProposalRequest, reply=policy_files.Proposal)
    def post(self) -> policy_files.Proposal:
        """Propose a file, in the name of the agent's owner."""
        asked, agent = self.parse(PolicyProposalRequest), self.holder.agent
        account = self.choose_account(asked.account, Duty.POLICY)
        return policy_files.propose_policy(
            account, self.read_policy(asked), by=agent.owner, reason=asked.reason, via=agent
        )
