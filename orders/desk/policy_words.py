"""A policy, and the difference between two, as a trader reads them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from brokers.market.instruments import AssetClass
from orders.desk import formats
from policies.changes.tightening import differences
from policies.controls.mandate import ANY_SYMBOL
from policies.document.settings import SETTINGS, Kind, Setting, settings_of
from policies.policy import FALLBACK, Policy

_CHOICES = {"builtin": "Built in", "riskstate": "RiskState"}


@dataclass(frozen=True)
class Change:
    section: str
    label: str
    before: str
    after: str
    tightens: bool
    # For a list, where one more entry is easy to miss.
    added: str = ""
    removed: str = ""


def choice_words(choice: str) -> str:
    return _CHOICES.get(choice) or formats.words(choice)


def in_labels(text: str) -> str:
    """Replace each dotted name of a setting with its label."""
    return re.sub(
        r"\b[a-z]+(\.[a-z_]+)+",
        lambda name: f'"{SETTINGS[name[0]].label}"' if name[0] in SETTINGS else name[0],
        text,
    )


def value_words(setting: Setting, value: Any, currency: str) -> str:
    if value is None or value is False:
        return "Off"
    if value is True:
        return "On"
    if setting.kind is Kind.NAMED:
        return ", ".join(value) or "None"
    if setting.parts:
        # Such as "5 opens, within 1m".
        (name, figure), *rest = (
            (part.label.lower(), value_words(part, value[part.key], currency))
            for part in setting.parts
            if part.key in value
        )
        return ", ".join([f"{figure} {name}", *map(" ".join, rest)])
    if isinstance(value, dict):
        lines = (f"{k}: {v if isinstance(v, str) else ', '.join(v)}" for k, v in value.items())
        return "; ".join(lines) or "None"
    if isinstance(value, list):
        entries = map(choice_words, value) if setting.choices else value
        return "Any" if ANY_SYMBOL in value else ", ".join(entries) or "None"
    if setting.choices:
        return choice_words(value)
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(value)):
        is_money = setting.kind is Kind.MONEY
        return formats.money(value, currency) if is_money else formats.number(value)
    return str(value) or "None"


def settings_words(
    settings: Iterable[Setting], document: dict[str, Any], currency: str
) -> list[tuple[str, str]]:
    """The label and value of each that is on, or was turned off against its default."""
    return [
        (setting.label, value_words(setting, value, currency))
        for setting in settings
        if (value := setting.value_in(document)) or value not in (None, setting.default)
    ]


def policy_words(policy: Policy, currency: str) -> list[tuple[str, list[tuple[str, str]]]]:
    """By section, each setting that is on."""
    document, sections = policy.document(), []
    idle = _idle_sections(policy)
    for section in settings_of(policy).parts:
        if section.kind is Kind.NAMED:
            sections += [_table_words(table, document, currency) for table in section.parts]
            continue
        rows = settings_words(section.parts or (section,), document, currency)
        if rows and section.name not in idle:
            sections.append((section.label, rows))
    return sections


def _table_words(
    table: Setting, document: dict[str, Any], currency: str
) -> tuple[str, list[tuple[str, str]]]:
    """What a named table leaves out narrows nothing, so it is not shown."""
    settings = (part for section in table.parts for part in section.parts or (section,))
    rows = [
        (part.label, value_words(part, value, currency))
        for part in settings
        if (value := part.value_in(document)) != part.default
    ]
    return _section_of(table), rows


def _section_of(setting: Setting) -> str:
    label = SETTINGS[setting.path[0]].label
    return f"{label}: {setting.path[1]}" if setting.under_a_name else label


def _idle_sections(policy: Policy) -> set[str]:
    """Their defaults would read as protection that the account does not have."""
    traded = policy.mandate.asset_classes
    in_use = {
        "options": AssetClass.OPTION in traded or policy.options != FALLBACK.options,
        "assignment": AssetClass.OPTION in traded or policy.assignment != FALLBACK.assignment,
        "review": policy.review != FALLBACK.review,
        "regime": policy.regime.source,
        "defi": AssetClass.CRYPTO in traded,
        "discipline": policy.discipline != FALLBACK.discipline,
    }
    return {section for section, used in in_use.items() if not used}


def changes_in_words(before: Policy, after: Policy, currency: str) -> list[Change]:
    old, new, changes = before.document(), after.document(), []
    for difference in differences(before, after):
        changed = difference.of
        for setting in (changed.parts if len(changed.path) == 1 else ()) or (changed,):
            was, now = setting.value_in(old), setting.value_in(new)
            if was == now:
                continue
            is_list = setting.kind is Kind.LIST and was and now
            changes.append(
                Change(
                    section=_section_of(changed),
                    label=setting.label,
                    before=value_words(setting, was, currency),
                    after=value_words(setting, now, currency),
                    tightens=difference.tightens,
                    added=", ".join(sorted(set(now) - set(was))) if is_list else "",
                    removed=", ".join(sorted(set(was) - set(now))) if is_list else "",
                )
            )
    return changes
