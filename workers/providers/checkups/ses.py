"""SES settles by the events of a configuration set: the operator's, or else the sending identity's default."""

from collections.abc import Callable, Iterator
from urllib.parse import quote

from schemas.accounts import Account
from schemas.providers.addresses import read_address
from workers.providers.aws_signing import origin, sign
from workers.providers.checkups.findings import Finding, Probe, Reading, missing, note
from workers.providers.checkups.sns import check_destinations, check_topic
from workers.providers.json_api import get_json, objects


def check(account: Account, probe: Probe) -> Iterator[Finding]:
    def read(path: str) -> Reading:
        return probe.read(sign(get_json(f"{origin(account, 'email')}/v2/email/{path}", {}), "ses", account.credentials))

    yield read("account").on_credentials()
    identity = _read_identity(read_address(account.credentials["sender"]), read)
    default = identity.document.get("ConfigurationSetName")
    if name := account.credentials.get("configuration_set") or default:
        reading = read(f"configuration-sets/{quote(name, safe='')}/event-destinations")
        yield check_destinations(account, name, reading, objects(reading.document.get("EventDestinations")), "SEND")
        if default not in (None, "", name):
            yield note(f"configuration_set replaces the identity's default, {default}.")
    else:
        requirement = "The sending identity needs a default configuration set, or add the credential configuration_set."
        yield missing(requirement) if identity or identity.found_nothing else identity.unchecked(requirement)
    yield from check_topic(account, probe)


def _read_identity(address: str, read: Callable[[str], Reading]) -> Reading:
    """SES sends as the most specific identity that exists: the address, its domain, or a domain above that."""
    labels = address.rpartition("@")[2].split(".")
    for identity in (address, *(".".join(labels[start:]) for start in range(len(labels) - 1))):
        if not (reading := read(f"identities/{quote(identity, safe='')}")).found_nothing:
            break
    return reading
