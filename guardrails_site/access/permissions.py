"""What each role may do. Every role may read. Use cases check this, so no page can forget to."""

from enum import StrEnum

from django.core.exceptions import PermissionDenied

from guardrails_site.access.models import Person, Role


class Action(StrEnum):
    REVIEW = "review orders and plans"
    HALT = "halt trading"
    HANDLE_INCIDENTS = "take on or resolve incidents"
    RESUME = "resume trading"
    CLOSE_POSITIONS = "close positions or cancel orders"
    CORRECT_LEDGER = "correct the ledger"
    CHANGE_POLICY = "propose or sign policy changes"
    ADD_REFERENCE_DATA = "add blackouts"
    EXPORT = "export evidence"
    ADMINISTER = "change people, agents, accounts or what the controls rely on"


_REVIEWER = {Action.REVIEW, Action.HALT, Action.HANDLE_INCIDENTS}
ALLOWED: dict[str, set[Action]] = {
    Role.VIEWER: set(),
    Role.AUDITOR: {Action.EXPORT},
    Role.REVIEWER: _REVIEWER,
    Role.RISK_MANAGER: set(Action) - {Action.ADMINISTER},
    Role.ADMINISTRATOR: set(Action),
}


def may(person: Person, action: Action) -> bool:
    return person.is_active and action in ALLOWED[person.role]


def require(person: Person, action: Action) -> None:
    if not may(person, action):
        raise PermissionDenied(f"The role {person.get_role_display().lower()} may not {action}.")
