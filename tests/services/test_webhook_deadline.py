import socket
import threading
import time
from contextlib import suppress

from ratoon import events, projects


def test_a_webhook_that_drips_its_answer_does_not_hold_the_sweep(plants, monkeypatch, caplog):
    def drip():
        with listener.accept()[0] as connection, suppress(OSError):
            for piece in (b"HTTP/1.0 204 Done\r\nPadding: ", *[b"x"] * 60, b"\r\n\r\n"):
                connection.sendall(piece)
                time.sleep(0.05)

    monkeypatch.setattr(events, "TIMEOUT_SECONDS", 0.5)
    with plants.stores.database.write() as session:
        events.record(session, projects.find(session, plants.name), "release", plants.stores.clock(), version=1)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=drip, daemon=True).start()
        plants.stores.config.webhook_url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        events.deliver(plants.stores)
    assert [record.cause for record in caplog.records if "webhook failed" in record.message] == ["Overdue"]
