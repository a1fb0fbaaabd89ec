"""Finds the caller behind reverse proxies, without believing what the caller says of itself.

Each proxy appends the address that it saw to `X-Forwarded-For`. So the header is read from its end, and only as far
as proxies that the operator named have written it: whatever comes before that is the caller's own text.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self

from starlette.types import ASGIApp, Receive, Scope, Send

from ratoon.errors import Invalid

LOOPBACK, ANY_PEER = "127.0.0.1,::1", "*"
# One subscriber has at least this prefix, and can call from any address in it.
IPV6_SUBSCRIBER_BITS = 64


@dataclass(frozen=True)
class Proxies:
    """The proxies whose word is taken, as `FORWARDED_ALLOW_IPS` lists them."""

    networks: Sequence[IPv4Network | IPv6Network]
    # Whatever connects to the gateway is a proxy. This vouches for one hop, and not for the addresses in the header.
    any_peer: bool

    @classmethod
    def parse(cls, listed: str) -> Self:
        names = {name.strip() for name in listed.split(",")} - {""}
        try:
            return cls([ip_network(name, strict=False) for name in names - {ANY_PEER}], ANY_PEER in names)
        except ValueError as error:
            raise Invalid(f"FORWARDED_ALLOW_IPS: {error}; list addresses, networks or *, with commas") from error

    def trusts(self, peer: str) -> bool:
        return self.any_peer or self._names(peer)

    def caller(self, peer: str, forwarded_for: str) -> str:
        """The address of the nearest hop that is not one of these proxies."""
        if not self.trusts(peer):
            return peer
        caller = peer
        for hop in reversed(forwarded_for.split(",")):
            if (address := _address(hop)) is None:
                break
            caller = str(address)
            if not self._names(caller):
                break
        return caller

    def _names(self, hop: str) -> bool:
        address = _address(hop)
        return address is not None and any(address in network for network in self.networks)


class Forwarded:
    """Gives a request that came through a trusted proxy the address and the scheme that its caller used."""

    def __init__(self, app: ASGIApp, proxies: Proxies) -> None:
        self._app = app
        self._proxies = proxies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["client"]:
            peer = scope["client"][0]
            if forwarded_for := _header(scope, b"x-forwarded-for"):
                scope["client"] = (self._proxies.caller(peer, forwarded_for), 0)
            if _header(scope, b"x-forwarded-proto") == "https" and self._proxies.trusts(peer):
                scope["scheme"] = "https"
        await self._app(scope, receive, send)


def subscriber(caller: str) -> str:
    """What a limit for each address counts by: the IPv4 address, or the network of an IPv6 one."""
    address = _address(caller)
    if isinstance(address, IPv6Address):
        return str(IPv6Network((int(address), IPV6_SUBSCRIBER_BITS), strict=False))
    return str(address or "unknown")


def _header(scope: Scope, name: bytes) -> str:
    return b",".join(value for key, value in scope["headers"] if key == name).decode("latin-1")


def _address(hop: str) -> IPv4Address | IPv6Address | None:
    """Reads an address, which some proxies write with its port: `192.0.2.1:4711` or `[2001:db8::1]:4711`."""
    hop = hop.strip()
    for text in (hop, hop.rpartition(":")[0]):
        with suppress(ValueError):
            address = ip_address(text.strip("[]"))
            return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address
    return None
