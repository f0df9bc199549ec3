"""Template filters that write figures, times and names as a trader reads them."""

from datetime import datetime, timedelta
from decimal import Decimal

from django import template
from django.utils import timezone

from guardrails_site import amounts, clock
from guardrails_site.access import permissions
from guardrails_site.access.models import Person

register = template.Library()

NOTHING = "\N{EM DASH}"
Figure = Decimal | int | str | None


@register.filter
def money(amount: Figure, currency: str = "USD") -> str:
    if amount is None or amount == "":
        return NOTHING
    return amounts.money(Decimal(amount), currency or "USD")


@register.filter
def number(amount: Figure) -> str:
    """A size, with every digit that it has."""
    if amount is None or amount == "":
        return NOTHING
    return f"{Decimal(amounts.plain(Decimal(amount))):,f}"


@register.filter
def price(amount: Figure) -> str:
    """At least two decimals, and more where the tick is finer."""
    if amount is None or amount == "":
        return NOTHING
    figure = round(Decimal(amount), 8)
    return f"{figure:,.2f}" if figure == round(figure, 2) else number(figure)


@register.filter
def when(at: datetime | None) -> str:
    """In the reader's own zone, which it names."""
    if not at:
        return NOTHING
    local = timezone.localtime(at)
    year = "" if local.year == timezone.localtime(clock.now()).year else f" {local.year}"
    return f"{local:%b} {local.day}{year}, {local:%H:%M:%S %Z}"


@register.filter
def ago(at: datetime | None) -> str:
    if not at:
        return "never"
    age = clock.now() - at
    return f"in {span(-age)}" if age < timedelta(seconds=-1) else f"{span(age)} ago"


@register.filter
def span(length: timedelta) -> str:
    seconds = max(int(length.total_seconds()), 0)
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size} {unit}"
    return f"{seconds} s"


@register.filter
def who(actor: str) -> str:
    kind, _, name = actor.partition(":")
    return {"person": name, "agent": f"{name} (agent)", "server": "the server"}.get(kind, actor)


@register.filter
def words(name: object) -> str:
    """`ORDER_OVER_CAP` or `order.changed` as plain words."""
    return str(name).replace("_", " ").replace(".", " ").capitalize()


@register.filter
def may(person: Person, action: str) -> bool:
    return permissions.may(person, permissions.Action[action])
