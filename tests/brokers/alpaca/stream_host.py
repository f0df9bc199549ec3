"""Alpaca's `trade_updates` stream, on a real socket."""

import json
import threading
from contextlib import contextmanager, suppress
from unittest.mock import patch

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from brokers.alpaca import stream
from brokers.protocol import Status


class StreamHost:
    def __init__(self, fake):
        self.fake, self.socket, self.told = fake, None, {}

    @contextmanager
    def running(self):
        def here(url, **options):
            assert url == "wss://paper-api.alpaca.markets/stream"
            address = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
            # With its queue full, the client would answer no ping until the test had it listen.
            return connect(address, proxy=None, max_queue=None, **options)

        with serve(self._greet, "127.0.0.1", 0) as server, patch.object(stream, "connect", here):
            threading.Thread(target=server.serve_forever).start()
            yield self

    def push(self):
        """Tell of each order that has changed. A held stop's end is never told."""
        for order in self.fake.book.orders:
            shown = self.fake.shown(order) | {"legs": None}
            silent = order.parent and order.terms.stop_price and order.status is Status.CANCELED
            if self.told.get(order.number) != shown and not silent:
                self.told[order.number] = shown
                self.say("trade_updates", {"event": shown["status"], "order": shown})
        # The client answers a ping before it queues the messages that it read along with it.
        # So only a second answer shows that it has them all.
        for _ in range(2):
            assert self.socket.ping().wait(60)

    def say(self, name, data):
        self.socket.send(json.dumps({"stream": name, "data": data}).encode())

    def _greet(self, socket):
        self.socket, known = socket, False
        with suppress(ConnectionClosed):
            for message in map(json.loads, socket):
                if message["action"] == "authenticate":
                    known = message["data"] == self.fake.secrets
                if message["action"] == "listen" and known:
                    self.say("listening", message["data"])
                else:
                    status = "authorized" if known else "unauthorized"
                    self.say("authorization", {"status": status, "action": message["action"]})
