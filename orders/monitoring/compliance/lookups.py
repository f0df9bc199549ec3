"""What a person may type to find an order or a decision."""

import json
import re

from django.db.models import Q

from brokers.market.instruments import MONTH_CODES
from brokers.models import Account
from guardrails_site.access.models import Agent
from orders.models import Order


def orders_with_id(text: str) -> list[str]:
    """Ours, the agent's or the broker's. Each lookup has an index that begins as it does."""
    lookups = (
        Q(pk=text),
        Q(wire_id=text),
        Q(agent__in=Agent.objects.all(), client_order_id=text),
        Q(account__in=Account.objects.all(), broker_order_id=text),
    )
    return [pk for one in lookups for pk in Order.objects.filter(one).values_list("pk", flat=True)]


def decisions_matching(text: str) -> Q:
    """By symbol or underlying, by their own id or an order's, or by the id that the agent sent."""
    name = text.upper()
    # A pair, an option or a future on it. The cheap test goes first.
    shapes = rf"^{re.escape(name)}(/|[0-9]{{6,7}}[CP][0-9]{{8}}$|[{MONTH_CODES}][0-9]{{2}}$)"
    derived = Q(symbol__startswith=name) & Q(symbol__regex=shapes)
    found = Q(pk=text) | Q(symbol=name) | derived
    if orders := orders_with_id(text):
        return found | Q(event__subject__in=orders)
    # A request that was blocked became no order, and only its record has the agent's id.
    sent_as = f'"client_order_id":{json.dumps(text, ensure_ascii=False)}'
    return found | Q(event__record__contains=sent_as)
