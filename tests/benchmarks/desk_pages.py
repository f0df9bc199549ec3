"""Times the desk's pages over a million orders and a million decisions.

Run by hand: python -m tests.benchmarks.desk_pages [ROWS]. It uses a temporary SQLite database, or
the empty PostgreSQL one in TEST_DATABASE_URL.
"""

import os
import statistics
import sys
import time
from datetime import timedelta

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.core.management import call_command  # noqa: E402
from django.db import connection, reset_queries  # noqa: E402
from django.test.utils import CaptureQueriesContext  # noqa: E402

from guardrails_site import clock  # noqa: E402
from orders.models import Order  # noqa: E402
from policies.models import Decision  # noqa: E402
from tests.orders.desk.support import logged_in  # noqa: E402
from tests.support.gate import NOW, Gate, buy, opening_state  # noqa: E402


def copy_row(row, count, prefix, **changed):
    """In the database itself: the API would take hours. The copies sort before real rows."""
    changed["id"] = f"'{prefix}_00' || CAST(100000000000 + n AS TEXT)"
    columns = [field.column for field in row._meta.concrete_fields]
    values = ", ".join(changed.get(column, f'"{column}"') for column in columns)
    names, table = ", ".join(f'"{column}"' for column in columns), row._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({names}) WITH RECURSIVE numbers(n) AS "
            f"(SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}) "
            f"SELECT {values} FROM numbers CROSS JOIN (SELECT * FROM {table} WHERE id = %s) one",
            [row.pk],
        )


def main(rows):
    call_command("migrate", verbosity=0)
    state = opening_state(policy={"review": {"above": 5000}})
    gate, _ = Gate(state, "busy"), Gate(state, "quiet")
    gate.trade(buy(1))
    order = Order.objects.get()
    copy_row(order, rows, "ord", broker_order_id="'b' || n", wire_id="'w' || n")
    copy_row(Decision.objects.get(), rows, "dec")
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE")
    clock.advance(timedelta(hours=1))
    gate.run("reconcile")
    held, client = gate.place(buy(30))["order"]["id"], logged_in()

    searches = ["", "account=busy", "account=quiet", "agent=busy", "agent=quiet", "q=AAPL"]
    # A search that matches nothing is the slowest: it cannot stop early.
    searches += ["q=NVDA", "account=busy&q=NVDA", "agent=busy&q=NVDA", "day=2020-01-01"]
    searches += [f"account=busy&day={NOW.date()}"]
    for path in [
        "",
        "reviews/",
        f"reviews/{held}/",
        "halts/",
        "incidents/",
        f"accounts/{gate.account.pk}/",
        f"orders/{order.pk}/",
        "orders/?before=ord_00100000000100",
        *(f"orders/?{s}" for s in [*searches, "state=held", "state=rejected", "q=b500"]),
        *(f"decisions/?{s}" for s in [*searches, "outcome=blocked", "reason=HALTED"]),
    ]:
        seconds, cpu_began = [], time.process_time()
        for _ in range(3):
            reset_queries()
            with CaptureQueriesContext(connection) as queries:
                began = time.perf_counter()
                assert client.get(f"/admin/{path}").status_code == 200
                seconds.append(time.perf_counter() - began)
        cpu_ms = (time.process_time() - cpu_began) * 1000 / len(seconds)
        median_ms = statistics.median(seconds) * 1000
        print(f"{median_ms:6.0f} ms {cpu_ms:6.0f} ms of CPU {len(queries):3} queries  /{path}")


if __name__ == "__main__":
    with clock.stopped(NOW):
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
