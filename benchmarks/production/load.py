"""Sends requests that are ready as bytes, so that little of the machine goes on the client."""

import asyncio
import re
import time
from urllib.parse import urlsplit

import uvloop


def request(method, url, headers, *body):
    lines = [f"{method} {urlsplit(url).path} HTTP/1.1", "Host: bench", f"Content-Length: {sum(map(len, body))}"]
    return ["\r\n".join([*lines, *(f"{name}: {value}" for name, value in headers.items()), "", ""]).encode(), *body]


def run(url, requests, connections, seconds, status, pause=0.0):
    """Requests a second, and each one's seconds. Every answer has to have this status."""
    latencies = []

    async def keep_asking(deadline):
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        while time.perf_counter() < deadline:
            parts, start = next(requests), time.perf_counter()
            writer.writelines(parts)
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"content-length: (\d+)", head.lower())
            body = await reader.readexactly(int(length[1]) if length else 0)
            assert int(head[9:12]) == status, head + body
            latencies.append(time.perf_counter() - start)
            if pause:
                await asyncio.sleep(pause)
        writer.close()

    async def together():
        await asyncio.gather(*(keep_asking(start + seconds) for _ in range(connections)))

    start = time.perf_counter()
    uvloop.run(together())
    return len(latencies) / (time.perf_counter() - start), latencies
