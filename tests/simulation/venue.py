"""The simulated broker, with its books in memory and the checker looking on.

No crash of ours can roll these books back, and reading them costs next to nothing.
"""

from brokers.simulator.floor import Floor
from guardrails_site import clock


class MemoryBlotter:
    def __init__(self):
        self.orders, self.triggered = {}, set()

    def store(self, order):
        self.orders[order.id] = order
        return order

    add = store

    def trigger(self, stop):
        self.triggered.add(stop.id)

    def is_triggered(self, stop):
        return stop.id in self.triggered

    def find(self, order_id):
        return self.orders.get(order_id)

    def all(self):
        return list(self.orders.values())

    def live(self):
        return [order for order in self.orders.values() if order.status.live]

    def live_or_since(self, since):
        return [o for o in self.orders.values() if o.status.live or o.placed_at >= since]


class WatchedFloor(Floor):
    def __init__(self, account, exchange, world):
        self.account, self.exchange, self.blotter = account, exchange, MemoryBlotter()
        self.world = world

    @property
    def now(self):
        return clock.now()

    def accept(self, terms, wire_id=None, parent_id=None, *, by_hand=False):
        order = super().accept(terms, wire_id, parent_id)
        if by_hand:
            self.world.checker.hidden(order)
        elif not parent_id:
            self.world.checker.arrived(order)
        # Some orders are filled by the time that the broker answers.
        return self.match(order) if not parent_id and self.world.rng.random() < 0.4 else order

    def fill(self, order, size=None, price=None):
        before = dict(self.exchange.positions)
        filled = super().fill(order, size, price)
        self.world.checker.filled(filled, before)
        return filled
