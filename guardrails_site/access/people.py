from guardrails_site.access.models import Person, Role
from guardrails_site.audit import chain
from guardrails_site.locks import locked


def add_person(*, username: str, password: str, role: Role, actor: str) -> Person:
    person = Person(username=username, role=role, is_staff=True)
    # Hashing is slow by design, so it is done outside the lock.
    person.set_password(password)
    with locked(chain.INSTALLATION):
        person.save()
        data = {"person": username, "role": role.value}
        chain.append(
            chain.INSTALLATION, "person.added", actor=actor, subject=person.actor, data=data
        )
    return person
