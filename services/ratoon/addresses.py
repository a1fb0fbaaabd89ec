"""Tells the addresses of the public internet from those that lead to this machine or its own networks."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

# `is_global` passes these: IETF's protocol assignments before Python 3.11.10, and Azure's service for its own guests.
INTERNAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))
GLOBAL_UNICAST = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    """Whether a numeric address is on the public internet. An IPv6 address that carries an IPv4 one counts as that."""
    parsed = ip_address(address)
    if isinstance(parsed, IPv6Address):
        if carried := _carried_ipv4(parsed):
            return is_public(str(carried))
        return parsed in GLOBAL_UNICAST and parsed.is_global
    return parsed.is_global and not parsed.is_multicast and not any(parsed in network for network in INTERNAL)


def _carried_ipv4(address: IPv6Address) -> IPv4Address | None:
    if address in NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour
