import hashlib
import hmac
import json
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from pydantic import SecretStr

from ratoon_edge.clock import system_clock
from ratoon_sim.clock import SimulatedClock
from ratoon_trainer.execution import train_now


@pytest.fixture
def hook():
    """Answers 500 once, and then 204."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.rfile.read(int(self.headers["Content-Length"])), self.headers["Ratoon-Signature"]))
            self.send_response(500 if len(received) == 1 else 204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/secret-path", received
        server.shutdown()


def test_the_webhook_hears_of_releases_refusals_and_rollbacks_in_order_though_it_fails(released, hook, caplog):
    stores, (url, received) = released.stores, hook
    stores.config.webhook_url, stores.config.webhook_secret = url, SecretStr("shared")
    released.release()
    train_now(stores, "plants", {"size_budget_mb": 0.001})
    released.as_("admin").post("rollout/rollback").raise_for_status()
    stores.clock = SimulatedClock(system_clock())
    for expected in (1, 1):
        released.sweep()
        assert len(received) == expected
    for _ in range(2):
        stores.clock.advance(timedelta(minutes=1))
        released.sweep()
    events = [json.loads(body) for body, _ in received]
    assert [(one["event"], one.get("version")) for one in events] == [
        *(("release", 1), ("release", 1), ("release", 2), ("gate_refused", None), ("rollout_halted", 2))
    ]
    assert events[0]["id"] == events[1]["id"] and "size_budget_mb" in events[3]["reasons"][0]
    assert all(sign == f"sha256={hmac.new(b'shared', body, hashlib.sha256).hexdigest()}" for body, sign in received)
    assert "webhook failed" in caplog.text and "secret-path" not in caplog.text
