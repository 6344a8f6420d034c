"""Which addresses a webhook may reach."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Some Python releases call these global: protocol assignments, Azure's host agent, and tunnels that wrap IPv4.
_NOT_PUBLIC: tuple[IPv4Network | IPv6Network, ...] = (
    *map(IPv4Network, ("192.0.0.0/24", "168.63.129.16/32")),
    *map(IPv6Network, ("2001::/23", "2002::/16")),
)


def may_reach(text: str, allowed: Iterable[IPv4Network | IPv6Network]) -> bool:
    address = _unwrap(ip_address(text))
    return any(address in network for network in allowed) or _is_public(address)


def _unwrap(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if address.is_multicast or any(address in network for network in _NOT_PUBLIC):
        return False
    return address.is_global and (address.version == 4 or address in _GLOBAL_UNICAST)
