from email.utils import formatdate

import pytest

from schemas.evidence import Evidence
from schemas.messages import Reply, json_reply
from tests.fakes.samples import PROVIDERS, payload
from tests.workers.providers.support import ABSENT, NOW_MS, OPERATION_ID, STAMP, account, ask, changed, send
from workers.providers import SEND_PROVIDERS

OTHER_ID = "019a0000-0000-7000-8000-000000000001"


def search(name, document, ask, base_url=None, since_ms=NOW_MS):
    return SEND_PROVIDERS[name].search(document, account(name, base_url), OPERATION_ID, since_ms, ask)


def listed(sid, seconds_later=0, **changes):
    message = {"sid": sid, "date_created": formatdate(NOW_MS // 1000 + seconds_later, usegmt=True), "status": "sent"}
    return message | {name.lower(): value for name, value in payload("twilio").items()} | changes


def hints(document, *messages):
    return [each.message_id for each in search("twilio", document, lambda _: json_reply(200, {"messages": messages}))]


@pytest.mark.parametrize("changes", [{}, {"MessageStream": "news & more"}, {"Metadata": {STAMP: "theirs"}}])
def test_postmark_finds_a_send_in_its_own_stream(changes, fake):
    document = changed("postmark", changes)
    assert search("postmark", document, ask, fake.url) == []
    send("postmark", document, fake.url)
    [received] = fake.requests
    found = Evidence("accepted", received.message_id, OPERATION_ID, received.message_id)
    assert search("postmark", document, ask, fake.url) == [found]
    assert [lookup.method for lookup in fake.lookups] == ["GET", "GET"]


@pytest.mark.parametrize("metadata", [None, {}, {STAMP: OTHER_ID}, {STAMP: OPERATION_ID, STAMP + "_": OTHER_ID}])
def test_postmark_trusts_no_hit_that_is_not_stamped_as_ours(metadata):
    reply = json_reply(200, {"TotalCount": 1, "Messages": [{"MessageID": "m", "Metadata": metadata}]})
    assert search("postmark", payload("postmark"), lambda _: reply) == []


def test_postmark_is_not_asked_about_a_send_that_had_no_room_for_the_id():
    document = changed("postmark", {"Metadata": {str(number): "x" for number in range(10)}})
    assert search("postmark", document, pytest.fail) == []


def test_twilio_gives_a_hint_and_no_proof(fake):
    send("twilio", payload("twilio"), fake.url)
    [received] = fake.requests
    hint = Evidence("hint", received.message_id, OPERATION_ID, received.message_id, "sent")
    assert search("twilio", payload("twilio"), ask, fake.url, since_ms=int(received.at * 1000)) == [hint]
    assert fake.count == 1


def test_twilio_hints_are_the_first_few_equal_messages_since_the_send():
    unlike = [
        listed("earlier", -1),
        listed("body", body="Bye"),
        listed("to", to="+12025550199"),
        listed("from", **{"from": "+12025550199"}),
        listed("inbound", direction="inbound"),
        listed("undated", date_created=None),
    ]
    alike = [listed(f"SM{seconds}", seconds) for seconds in (9, 5, 1, 0)]
    assert hints(payload("twilio"), *alike, *unlike) == ["SM0", "SM1", "SM5"]


def test_twilio_hints_allow_for_what_twilio_fills_in():
    document = changed("twilio", {"To": "(202) 555-0123", "From": ABSENT, "Body": ABSENT})
    assert hints(document, listed("SM1")) == ["SM1"]


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("status", [200, 401, 429, 500])
@pytest.mark.parametrize("body", [b"", b"<html>", b"[]", b'{"Messages": [1, {}], "messages": [null, {}]}'])
def test_errors_and_odd_answers_prove_nothing(name, status, body):
    assert search(name, payload(name), lambda _: Reply(status, {}, body)) == []
