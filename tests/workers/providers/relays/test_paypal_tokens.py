import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas.accounts import Account
from schemas.messages import Reply, json_reply
from tests.harness.callers import at_once
from tests.workers.providers.relays.support import CREDENTIALS
from workers.providers.relays.base import NoCredentialError
from workers.providers.relays.paypal_tokens import Tokens

LIFETIME = 3600


class Issuer:
    """PayPal's token route, and a cache in front of it with a clock that the test moves."""

    def __init__(self):
        self.now, self.asked, self.failure = 1000, 0, None
        self.entered, self.may_answer = threading.Event(), threading.Event()
        self.may_answer.set()
        self.tokens = Tokens(lambda: self.now)

    def ask(self, request):
        self.asked += 1
        self.entered.set()
        self.may_answer.wait(10)
        if isinstance(self.failure, Exception):
            raise self.failure
        return self.failure or json_reply(200, {"access_token": f"t{self.asked}", "expires_in": LIFETIME})

    def get(self, origin="http://127.0.0.1", **credentials):
        return self.tokens.authorization(origin, Account(CREDENTIALS["paypal"] | credentials), self.ask)


@pytest.fixture
def issuer():
    return Issuer()


def test_calls_at_once_share_one_renewal(issuer):
    issuer.may_answer.clear()
    threading.Timer(0.1, issuer.may_answer.set).start()

    assert (set(at_once(20, lambda _: issuer.get())), issuer.asked) == ({"Bearer t1"}, 1)


def test_each_credential_and_host_has_its_own_token(issuer):
    got = [issuer.get(), issuer.get(client_secret="other"), issuer.get("http://127.0.0.2"), issuer.get()]

    assert got == ["Bearer t1", "Bearer t2", "Bearer t3", "Bearer t1"]


def test_a_token_is_renewed_early_and_other_calls_do_not_wait_for_that(issuer):
    issuer.get()
    issuer.now += LIFETIME - 301
    assert issuer.get() == "Bearer t1"

    issuer.now += 2
    issuer.entered.clear()
    issuer.may_answer.clear()
    with ThreadPoolExecutor() as pool:
        renewal = pool.submit(issuer.get)
        issuer.entered.wait(10)
        assert issuer.get() == "Bearer t1"
        issuer.may_answer.set()
    assert (renewal.result(), issuer.get()) == ("Bearer t2", "Bearer t2")


def test_the_old_token_serves_until_it_expires_while_renewals_fail(issuer):
    issuer.get()
    issuer.failure = Reply(503, {}, b"")

    issuer.now += LIFETIME - 10
    assert (issuer.get(), issuer.asked) == ("Bearer t1", 2)
    issuer.now += 10
    with pytest.raises(NoCredentialError):
        issuer.get()


def test_a_late_refusal_of_an_old_token_spares_the_new_one(issuer):
    issuer.tokens.drop(old := issuer.get())
    assert issuer.get() == "Bearer t2"

    issuer.tokens.drop(old)
    assert issuer.get() == "Bearer t2"


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (json_reply(401, {"error": "invalid_client"}), "oauth_refused"),
        (Reply(200, {}, b"<html>"), "oauth_unavailable"),
        (json_reply(200, {"access_token": "two\nlines", "expires_in": 60}), "oauth_unavailable"),
        (TimeoutError(), "oauth_unavailable"),
    ],
)
def test_a_failed_renewal_is_not_repeated_for_a_second(issuer, failure, reason):
    issuer.failure = failure

    for _ in range(3):
        with pytest.raises(NoCredentialError, match=reason):
            issuer.get()
    issuer.failure, issuer.now = None, issuer.now + 1
    assert issuer.get() == "Bearer t2"
