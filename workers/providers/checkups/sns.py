"""The path that SES's and AWS SMS's events share: from a configuration set, through a topic, to our URL."""

from collections.abc import Iterator
from urllib.parse import urlencode
from xml.etree import ElementTree

from schemas.accounts import Account
from schemas.messages import Request
from workers.providers.aws_signing import origin, sign
from workers.providers.base import Payload
from workers.providers.checkups.findings import Finding, Probe, Reading, missing, ok, prerequisites, url_to_register
from workers.providers.events.sns import in_topic_region
from workers.providers.json_api import dig


def check_destinations(
    account: Account, name: str, reading: Reading, destinations: list[Payload], event_type: str
) -> Finding:
    topic = account.credentials.get("sns_topic_arn")
    for destination in destinations:
        is_ours = topic and dig(destination, "SnsDestination", "TopicArn") == topic
        # End User Messaging has ALL, which takes in every other type.
        if (
            is_ours
            and destination.get("Enabled")
            and {event_type, "ALL"} & {*destination.get("MatchingEventTypes", ())}
        ):
            return ok(f"Configuration set {name} publishes to the topic.")
    if reading.found_nothing:
        return missing(f"There is no configuration set named {name}.")
    requirement = (
        f"Configuration set {name} needs an enabled destination for {event_type} at {topic or 'an SNS topic'}."
    )
    return missing(requirement) if reading else reading.unchecked(requirement)


def check_topic(account: Account, probe: Probe) -> Iterator[Finding]:
    unmet = list(prerequisites(account, sns_topic_arn="the topic that the configuration set publishes to"))
    requirement = f"The topic needs a confirmed subscription for {url_to_register(account)}, without raw delivery."
    if unmet:
        yield from (*unmet, missing(requirement))
        return
    page: dict[str, str] = {}
    while reading := probe.read(_list_subscriptions(in_topic_region(account), page)):
        try:
            listing = ElementTree.fromstring(reading.body)
        except ElementTree.ParseError:
            reading = Reading(obstacle="The provider's answer was not XML.")
            break
        for member in listing.iterfind(".//{*}member"):
            # Until it is confirmed, a subscription has a word in place of its ARN.
            is_confirmed = member.findtext("{*}SubscriptionArn", "").startswith("arn:")
            if is_confirmed and member.findtext("{*}Endpoint") == account.callback_url:
                yield ok("The callback URL is subscribed to the topic.")
                return
        if not (token := listing.findtext(".//{*}NextToken")):
            break
        page = {"NextToken": token}
    yield missing(requirement) if reading else reading.unchecked(requirement)


def _list_subscriptions(account: Account, page: dict[str, str]) -> Request:
    topic = account.credentials["sns_topic_arn"]
    form = urlencode({"Action": "ListSubscriptionsByTopic", "Version": "2010-03-31", "TopicArn": topic} | page)
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    return sign(Request("POST", f"{origin(account, 'sns')}/", headers, form.encode()), "sns", account.credentials)
