from policies.models import drafts
from policies.models.decisions import Decision
from policies.models.versions import PolicyVersion, read_policy

__all__ = ["Decision", "PolicyVersion", "drafts", "read_policy"]
