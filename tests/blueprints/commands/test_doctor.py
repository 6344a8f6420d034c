import json

import pytest

from tests.fakes import dialects, sns
from tests.fakes.events import CALLBACK_CREDENTIALS
from tests.fakes.provider import answer
from tests.fakes.samples import CREDENTIALS, PROVIDERS

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])
each_provider = pytest.mark.parametrize("name", PROVIDERS)

PUBLIC_URL = "https://gateway.example.com"
DESTINATIONS = "/v2/email/configuration-sets/events/event-destinations"
ADDRESS, DOMAIN = "/v2/email/identities/shop%40example.com", "/v2/email/identities/example.com"
NOT_FOUND = answer(404, b"{}", {"x-amzn-ErrorType": "NotFoundException"})


def page(document, status=200):
    return answer(status, json.dumps(document).encode())


def subscriptions(endpoint, arn=f"{sns.TOPIC}:1", next_token=""):
    member = f"<member><SubscriptionArn>{arn}</SubscriptionArn><Endpoint>{endpoint}</Endpoint></member>"
    result = f"<Subscriptions>{member}</Subscriptions><NextToken>{next_token}</NextToken>"
    return answer(200, f'<Response xmlns="http://sns.amazonaws.com/doc/2010-03-31/">{result}</Response>'.encode())


def destinations(event_type, **changes):
    destination = {"Enabled": True, "MatchingEventTypes": [event_type], "SnsDestination": {"TopicArn": sns.TOPIC}}
    return {"EventDestinations": [destination | changes]}


def resend_webhooks(url, **changes):
    return page({"data": [{"id": "1", "endpoint": url, "status": "enabled", "events": ["email.sent"]} | changes]})


def healthy_pages(name, url):
    login = {"Username": "onceward", "Password": CALLBACK_CREDENTIALS["postmark"]["webhook_password"]}
    return {
        "ses": {
            "/v2/email/account": page({}),
            ADDRESS: NOT_FOUND,
            DOMAIN: page({}),
            DESTINATIONS: page(destinations("SEND")),
            "/": subscriptions(url),
        },
        "postmark": {
            "/webhooks": page({"Webhooks": [{"Url": url, "HttpAuth": login, "Triggers": {"Delivery": {"Enabled": 1}}}]})
        },
        "resend": {
            "/webhooks": resend_webhooks(url),
            "/webhooks/1": page({"signing_secret": CALLBACK_CREDENTIALS["resend"]["webhook_secret"]}),
        },
        "twilio": {f"/2010-04-01/Accounts/{CREDENTIALS['twilio']['account_sid']}/Messages.json": page({})},
        "telnyx": {"/v2/messaging_profiles": page({"data": [{"name": "shop", "webhook_api_version": "2"}]})},
        "aws": {
            "DescribeAccountAttributes": page({}),
            "DescribeConfigurationSets": page({"ConfigurationSets": [destinations("TEXT_ALL")]}),
            "/": subscriptions(url),
        },
    }[name]


class Patient:
    """One application, whose account at one provider is fully set up."""

    def __init__(self, name, rig, cli, provider):
        rig.configure(public_url=PUBLIC_URL)
        self.name, self.cli, self.provider, self.app = name, cli, provider, rig.new_app()
        self.url = f"{PUBLIC_URL}/callbacks/{name}/{self.app.name}/production"
        provider.pages = healthy_pages(name, self.url)
        self.set_credentials()

    def set_credentials(self, **changes):
        line = f"providers set {self.app.name} {self.name} --env production --base-url {self.provider.url}"
        self.cli(line, CALLBACK_CREDENTIALS[self.name] | changes)

    def answer_everything(self, behaviour):
        self.provider.pages = dict.fromkeys(self.provider.pages, behaviour)

    def examine(self, options=""):
        """The exit status and the two verdicts. Keeps the findings' text as `advice`."""
        done = self.cli.run(f"doctor {self.app.name} --json {options}")
        report = json.loads(done.stdout)
        [row] = report["providers"]
        self.advice = " ".join(finding["detail"] for finding in report["findings"])
        assert self.provider.count == 0
        assert "dummy" not in done.output
        return done.exit_code, row["credentials"], row["settling"]


@pytest.fixture
def patient(name, rig, cli, provider):
    return Patient(name, rig, cli, provider)


@each_provider
def test_a_full_set_up_passes(patient, name):
    assert patient.examine() == (0, "ok", "ok")
    assert name == "twilio" or not patient.advice


@each_provider
def test_offline_asks_nothing(patient, name, provider):
    settling = "not checked" if name in ("ses", "resend", "aws") else "ok"
    assert patient.examine("--offline") == (0, "not checked", settling)
    assert provider.lookups == []


@each_provider
def test_refused_credentials_fail(patient, name):
    patient.answer_everything(answer(*dialects.error(name, "credentials")))
    assert patient.examine()[:2] == (1, "missing")


@each_provider
@pytest.mark.parametrize("behaviour", [answer(500), lambda exchange: setattr(exchange, "close_connection", True)])
def test_a_provider_that_is_down_is_no_failure(patient, behaviour):
    patient.answer_everything(behaviour)
    assert patient.examine()[:2] == (0, "not checked")


@pytest.mark.parametrize(
    ("name", "denial"),
    [
        ("resend", page({"name": "restricted_api_key", "message": "Sending only."}, 401)),
        ("twilio", page({"code": 70051, "message": "Authorization Failed"}, 401)),
        ("ses", answer(403, b"{}", {"x-amzn-ErrorType": "AccessDeniedException"})),
        ("aws", page({"__type": "AccessDeniedException"}, 400)),
    ],
)
def test_a_key_that_may_only_send_is_not_checked(patient, denial):
    patient.answer_everything(denial)
    assert patient.examine()[:2] == (0, "not checked")
    assert "not allowed to read" in patient.advice


@each_provider
def test_only_postmark_settles_without_a_public_url(patient, name, rig):
    rig.configure(public_url=None)
    assert patient.examine() == ((0, "ok", "ok") if name == "postmark" else (1, "ok", "missing"))
    assert "ONCEWARD_PUBLIC_URL" in patient.advice


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("ses", {"sns_topic_arn": None}),
        ("ses", {"configuration_set": None}),
        ("resend", {"webhook_secret": None}),
        ("resend", {"webhook_secret": "whsec_a"}),
        ("resend", {"webhook_secret": "whsec_b3RoZXI="}),
        ("twilio", {"auth_token": None, "api_key_sid": "SK1", "api_key_secret": "dummy"}),
        ("telnyx", {"public_key": None}),
        ("telnyx", {"replace_profile_webhook": False}),
        ("aws", {"sns_topic_arn": None}),
        ("aws", {"configuration_set": None}),
    ],
)
def test_a_missing_or_wrong_field_is_named(patient, changes):
    patient.set_credentials(**changes)
    assert patient.examine() == (1, "ok", "missing")
    assert next(iter(changes)) in patient.advice


@pytest.mark.parametrize(
    ("name", "path", "make_page", "advice"),
    [
        ("resend", "/webhooks", lambda url: resend_webhooks(url + "2"), "{url}"),
        ("resend", "/webhooks", lambda url: resend_webhooks(url, status="disabled"), "{url}"),
        ("resend", "/webhooks", lambda url: resend_webhooks(url, events=["email.received"]), "{url}"),
        ("ses", DESTINATIONS, lambda url: page(destinations("BOUNCE")), "SEND"),
        ("ses", DESTINATIONS, lambda url: page(destinations("SEND", Enabled=False)), sns.TOPIC),
        ("ses", DESTINATIONS, lambda url: page(destinations("SEND", SnsDestination=None)), sns.TOPIC),
        ("ses", DESTINATIONS, lambda url: NOT_FOUND, "no configuration set named events"),
        ("ses", "/", lambda url: subscriptions(url, "PendingConfirmation"), "{url}"),
        ("aws", "/", lambda url: subscriptions(url + "2"), "{url}"),
        ("aws", "DescribeConfigurationSets", lambda url: page({"ConfigurationSets": [{}]}), "TEXT_ALL"),
    ],
)
def test_what_is_missing_at_the_provider_is_named(patient, provider, path, make_page, advice):
    provider.pages[path] = make_page(patient.url)
    assert patient.examine() == (1, "ok", "missing")
    assert advice.format(url=patient.url) in patient.advice


@pytest.mark.parametrize(
    ("name", "path", "document", "advice"),
    [
        ("postmark", "/webhooks", {"Webhooks": []}, "needs a webhook"),
        ("telnyx", "/v2/messaging_profiles", {"data": [{"name": "shop", "webhook_url": "x"}]}, "shop has a webhook"),
        ("ses", DOMAIN, {"ConfigurationSetName": "theirs"}, "replaces the identity's default, theirs"),
    ],
)
def test_advice_is_no_failure(patient, provider, path, document, advice):
    provider.pages[path] = page(document)
    assert patient.examine() == (0, "ok", "ok")
    assert advice in patient.advice


@pytest.mark.parametrize("name", ["ses"])
def test_the_identitys_default_configuration_set_is_enough(patient, provider):
    patient.set_credentials(configuration_set=None)
    provider.pages[DOMAIN] = page({"ConfigurationSetName": "events"})
    assert patient.examine() == (0, "ok", "ok")


@pytest.mark.parametrize("name", ["aws"])
def test_subscriptions_are_read_to_the_last_page(patient, provider):
    first, second = subscriptions("https://example.com/", next_token="more"), subscriptions(patient.url)
    provider.pages["/"] = lambda exchange: (second if b"NextToken=more" in exchange.received.body else first)(exchange)
    assert patient.examine() == (0, "ok", "ok")


def test_the_text_report_covers_every_application_of_the_organization(rig, cli, provider):
    rig.configure(public_url=PUBLIC_URL)
    first, second, foreign = (rig.new_app(provider.url, org=org) for org in ("default", "default", "other"))
    done = cli.run("doctor --offline")
    assert done.exit_code == 1
    assert all(f"{PUBLIC_URL}/callbacks/resend/{app.name}/production" in done.stdout for app in (first, second))
    assert foreign.name not in done.stdout
    assert "no application named" in cli.run(f"doctor {foreign.name}").stderr
