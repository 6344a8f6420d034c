from base64 import b64encode

import pytest

from tests.fakes import provider as fake
from tests.fakes.samples import CREDENTIALS
from tests.harness.callers import App
from tests.harness.deployment import clean_environment, run_command


@pytest.fixture
def shop(rig, cli, provider):
    cli("apps create shop --allowance 5 --concurrency 2 --retention-seconds 900")
    cli(f"providers set shop resend --env production --base-url {provider.url}/", stdin=CREDENTIALS["resend"])
    return App(rig, "shop", None, **cli("apps add-key shop --env production --kind bearer --allow resolve"))


def test_the_commands_lead_to_a_send(cli, shop):
    assert shop.send().json["status"] == "sent"

    shown = cli("apps show shop")
    assert [shown[name] for name in ("used", "allowance", "concurrency", "retention_seconds")] == [1, 5, 2, 900]
    assert cli("apps list") == [shown]
    assert cli("apps change shop --allowance none --require-key") == shown | {"allowance": None, "requires_key": True}


def test_secrets_are_never_shown_again(cli, shop):
    shown = [cli.run(line).output for line in ("keys list", f"keys show {shop.key_id}", "providers list shop", "audit")]

    assert all(shop.key_id in text or "api_key" in text for text in shown)
    assert not any(secret in text for text in shown for secret in (shop.secret, CREDENTIALS["resend"]["api_key"]))


def test_keys_are_changed_rotated_and_revoked(rig, cli, shop):
    assert cli(f"keys change {shop.key_id} --allow guard:chat --deny resolve")["allow"] == ["guard:chat"]

    successor = App(rig, "shop", None, **cli(f"keys rotate {shop.key_id}"))
    assert (shop.send().status, successor.send().status) == (401, 200)
    cli(f"keys revoke {successor.key_id}")

    assert successor.send().status == 401
    assert [(key["status"], key["allow"]) for key in cli("keys list shop")] == [
        ("expired", ["guard:chat"]),
        ("revoked", ["guard:chat"]),
    ]
    assert [entry["action"] for entry in cli("audit --limit 3")] == ["key.revoked", "key.rotated", "key.changed"]


def test_an_ed25519_key_has_a_secret_only_when_we_made_the_pair(cli, shop):
    add = "apps add-key shop --env staging --kind ed25519"

    assert cli(f"{add} --public-key {b64encode(bytes(range(32))).decode()}")["secret"] is None
    assert len(cli(add)["secret"]) == 44


def test_a_send_provider_outside_production_gets_a_note(cli, shop):
    outside, inside = (
        cli.run(f"providers set shop telnyx --env {env}", CREDENTIALS["telnyx"]) for env in ("staging", "production")
    )

    assert ("captures" in outside.stderr, inside.stderr) == (True, "")


def test_deleting_credentials_stops_sends(cli, shop):
    cli("providers delete shop resend --env production")

    assert (shop.send().json["code"], cli("providers list shop")) == ("provider_not_configured", [])


def test_a_hold_is_placed_and_released(cli, shop):
    cli("apps hold shop --reason incident")
    assert shop.send().json["code"] == "application_halted"
    cli("apps release shop")

    assert shop.send().status == 200


def test_an_application_with_a_doubt_cannot_be_deleted(rig, cli, shop, provider):
    provider.script(fake.reset)
    shop.send()
    settled = rig.new_app(provider.url)
    settled.send()

    assert "1 operations running or unknown" in cli.run("apps delete shop --yes").stderr
    cli(f"apps delete {settled.name} --yes")
    assert (shop.used, settled.send().status) == (1, 401)


@pytest.mark.parametrize(
    ("line", "stdin", "cause"),
    [
        ("apps create shop", "", "already exists"),
        ("apps create shop --org other", "", "already exists"),
        ("apps create a/b", "", "letters, digits"),
        ("apps create x --retention-seconds 2592001", "", "2592000"),
        ("apps show nope", "", "no application named nope"),
        ("apps list --org typo", "", "no organization named typo"),
        ("apps add-key shop --env prod", "", "production"),
        ("apps add-key shop --env staging --allow everything", "", "not a capability"),
        ("apps add-key shop --env staging --kind ed25519 --public-key AAAA", "", "32 raw bytes"),
        ("keys revoke key_0", "", "no key key_0"),
        ("providers set shop resend --env production", "re_123", "not valid JSON"),
        ("providers set shop resend --env production", {"apikey": "x"}, "api_key"),
        ("providers set shop resend --env production --base-url example.com", {"api_key": "x"}, "https://"),
    ],
)
def test_a_mistake_is_explained(cli, shop, line, stdin, cause):
    done = cli.run(line, stdin)

    assert (done.exit_code in (1, 2), cause in done.stderr) == (True, True), done.output


def test_another_organization_cannot_touch_an_application(cli, shop):
    cli("apps create theirs --org other")

    for line in ("apps show shop", f"keys revoke {shop.key_id}", "apps add-key shop --env staging"):
        assert cli.run(f"{line} --org other").exit_code == 1
    assert {"default", "other"} <= {org["name"] for org in cli("orgs list")}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "DATABASE_URL: Not set"),
        ({"DATABASE_URL": "mysql://user:hunter2@x/y"}, "DATABASE_URL: Must begin"),
        ({"ONCEWARD_MASTER_KEY": "hunter2"}, "at least 32 characters"),
        ({"ONCEWARD_PROVIDER_TIMEOUT_SECONDS": "soon"}, "ONCEWARD_PROVIDER_TIMEOUT_SECONDS"),
        (
            {"DATABASE_URL": "postgres://u:hunter2@127.0.0.1:1/d", "ONCEWARD_MASTER_KEY": "k" * 32},
            "Cannot use the database",
        ),
    ],
)
def test_bad_settings_stop_start_up_and_quote_no_secret(tmp_path, settings, cause):
    done = run_command(clean_environment(tmp_path) | settings, "worker")

    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert not any(text in done.stderr for text in ("Traceback", "hunter2"))
