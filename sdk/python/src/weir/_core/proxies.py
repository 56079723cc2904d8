"""Finds the address behind a policy's trusted proxies, to tell senders apart in an outage."""

import re
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

# As far as a node reads X-Forwarded-For, and the longest address that it takes.
MAX_HOPS = 32
LONGEST_ADDRESS = 80
WITH_PORT = re.compile(r"\[(.*)\](?::\d+)?|(.*\.\d+):\d+")


def caller_behind(proxies: tuple[str, ...], peer: str, hops: str) -> str:
    """Reads the hops from the right, for as long as trusted proxies wrote them. The rest is the visitor's."""
    for hop in [peer, *reversed(hops.rsplit(",", MAX_HOPS)[-MAX_HOPS:])]:
        if text := hop.strip()[:LONGEST_ADDRESS]:
            peer, trusted = read(proxies, text)
            if not trusted:
                break
    return peer


@lru_cache(maxsize=10_000)
def read(proxies: tuple[str, ...], text: str) -> tuple[str, bool]:
    found = WITH_PORT.fullmatch(text)
    try:
        address = ip_address(found[1] or found[2] if found else text)
    except ValueError:
        return "unknown", False
    address = getattr(address, "ipv4_mapped", None) or address
    return str(address), any(address in network for network in networks(proxies))


@lru_cache(maxsize=1000)
def networks(proxies: tuple[str, ...]) -> list[IPv4Network | IPv6Network]:
    return [ip_network(text, strict=False) for text in proxies]
