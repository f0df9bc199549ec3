import re
from datetime import timedelta
from decimal import Decimal

import pytest
from django.template.loader import render_to_string

from guardrails_site import clock
from orders.desk.curve import draw_curve


@pytest.mark.parametrize(
    ("equity", "labels"),
    [
        ("100000.404", ["$100,000.40", "$100,000.00"]),
        ("100009.99", ["$100,009.99", "$100,000.00"]),
        ("100010", ["$100,010", "$100,000"]),
    ],
)
def test_the_scale_has_cents_where_they_matter(equity, labels):
    now = clock.now()
    curve = draw_curve([(now - timedelta(hours=1), Decimal(100_000)), (now, Decimal(equity))])

    html = render_to_string(
        "desk/parts/curve.html", {"curve": curve, "account": {"currency": "USD"}}
    )

    assert re.findall(r'class="num">([^<]+)', html) == labels
