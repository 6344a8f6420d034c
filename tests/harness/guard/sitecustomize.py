"""Refuses every connection and name look-up that would leave loopback.

The tests import it, and put its folder on the PYTHONPATH of each process that they start.
"""

import ipaddress
import sys


def is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def refuse_the_outside(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if not is_loopback(host):
        raise PermissionError(f"Tests stay on loopback, and {host!r} is not on it.")


sys.addaudithook(refuse_the_outside)
