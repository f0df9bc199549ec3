"""The template tags that pages are built from."""

from decimal import Decimal
from typing import Any

from django import template
from django.template import RequestContext
from django.urls import reverse
from django.utils.html import format_html

from brokers.models import Account
from guardrails_site.access.models import Agent
from orders.desk.formats import money, words
from orders.desk.icons import ICONS
from orders.desk.navigation import Section, links_for
from orders.desk.paging import Page
from orders.desk.posted import LONGEST
from orders.desk.typed import kept
from orders.ledger import sql
from orders.monitoring.outstanding import standing_halts

register = template.Library()

_TONES = {
    "good": ("allowed", "filled", "resolved", "healthy", "trading"),
    "warn": ("review", "held", "warning", "open"),
    "bad": ("blocked", "rejected", "unknown", "critical", "halted", "live"),
    "info": ("working", "partially_filled", "submitting", "authorized", "paper"),
}
_NEARLY_FULL_PERCENT = 80


@register.simple_block_tag
def card(content: str, title: str = "", note: str = "", tone: str = "") -> str:
    heading = format_html("<header><h2>{}</h2><span>{}</span></header>", title, note)
    return format_html(
        '<section class="card {}">{}{}</section>', tone, heading if title else "", content
    )


@register.simple_tag
def badge(text: object, tone: str = "") -> str:
    """The tone is good, warn, bad, info or plain. States and outcomes have theirs already."""
    if not tone:
        tone = next((tone for tone, names in _TONES.items() if text in names), "plain")
        text = words(text)
    return format_html('<span class="badge {}">{}</span>', tone, text)


@register.simple_tag
def profit(amount: Decimal | None, currency: str) -> str:
    amount = amount and round(amount, 2)
    if not amount:
        return money(amount, currency)
    tone, sign = ("good", "+") if amount > 0 else ("bad", "")
    return format_html('<span class="text-{}">{}{}</span>', tone, sign, money(amount, currency))


@register.simple_tag
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d="{}"/></svg>', ICONS[name]
    )


@register.inclusion_tag("desk/parts/bar.html")
def bar(label: str, used: Decimal, limit: Decimal, currency: str = "") -> dict[str, Any]:
    """With no currency, the figures are counts."""
    percent = min(int(used * 100 / limit), 100) if limit > 0 else 100
    tone = "bad" if percent >= 100 else "warn" if percent >= _NEARLY_FULL_PERCENT else "info"
    figures = {"used": used, "limit": limit, "currency": currency}
    return {"label": label, "percent": percent, "tone": tone, **figures}


@register.simple_tag(takes_context=True)
def typed(context: RequestContext, name: str, page: str, key: object) -> str:
    """What the field held when the form that posts to this page was refused."""
    return kept(context["request"], reverse(page, args=[key]), name)


@register.simple_tag(takes_context=True)
def reason_field(context: RequestContext, page: str, key: object, hint: str, label: str) -> str:
    """For the form that posts to this page."""
    return format_html(
        '<input name="reason" value="{}" required maxlength="{}" placeholder="{}" aria-label="{}">',
        typed(context, "reason", page, key),
        LONGEST,
        hint,
        label,
    )


@register.simple_tag
def nothing(title: str, hint: str = "") -> str:
    return format_html('<div class="empty"><strong>{}</strong><p>{}</p></div>', title, hint)


@register.inclusion_tag("desk/parts/pager.html", takes_context=True)
def pager(context: RequestContext, page: Page[Any]) -> dict[str, Any]:
    return {"page": page, "query": context["request"].GET}


@register.inclusion_tag("desk/parts/sidebar.html", takes_context=True)
def sidebar(context: RequestContext) -> dict[str, Any]:
    request = context["request"]
    links = links_for("sidebar", request.user, request.path)
    return {"sections": [(s, [x for x in links if x.link.section is s]) for s in Section]}


@register.inclusion_tag("desk/parts/tabs.html", takes_context=True)
def account_tabs(context: RequestContext, account: Account) -> dict[str, Any]:
    request, snapshot = context["request"], sql.snapshot(account)
    tabs = links_for("account_links", request.user, request.path, account.pk)
    return {"tabs": [tab for tab in tabs if tab.current or tab.link.applies(snapshot)]}


@register.simple_tag
def kill_switch_scopes() -> dict[str, Any]:
    return {
        "accounts": Account.objects.order_by("name").only("name", "paper"),
        "agents": Agent.objects.order_by("name").only("name"),
    }


register.simple_tag(standing_halts)
