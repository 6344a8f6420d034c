"""AWS SMS settles by the events of a configuration set that each message names."""

from collections.abc import Iterator

from schemas.accounts import Account
from workers.providers.aws_sms import action
from workers.providers.checkups.findings import Finding, Probe, missing
from workers.providers.checkups.sns import check_destinations, check_topic
from workers.providers.json_api import objects


def check(account: Account, probe: Probe) -> Iterator[Finding]:
    yield probe.read(action(account, "DescribeAccountAttributes", {})).on_credentials()
    if name := account.credentials.get("configuration_set"):
        reading = probe.read(action(account, "DescribeConfigurationSets", {"ConfigurationSetNames": [name]}))
        sets = objects(reading.document.get("ConfigurationSets"))
        destinations = [destination for each in sets for destination in objects(each.get("EventDestinations"))]
        yield check_destinations(account, name, reading, destinations, "TEXT_ALL")
    else:
        yield missing("Add the credential configuration_set: a message that names none has no events.")
    yield from check_topic(account, probe)
