import json
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.retry.fingerprints import canonical
from schemas.documents import parse_json

# Few distinct leaves, so that equal and nearly equal pairs both come up.
LEAVES = st.sampled_from(
    [None, True, False, 0, 1, 10, -1, 2**53, 2**53 + 1, Decimal("1.0"), Decimal("0.1"), "", "1", "s1:"]
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner), max_leaves=3
)


def json_equal(left, right):
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(json_equal(left[name], right[name]) for name in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(json_equal, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and left == right


@settings(max_examples=500, derandomize=True, deadline=None)
@given(VALUES, VALUES)
def test_two_values_match_exactly_when_they_are_equal_as_json(left, right):
    assert (canonical(left) == canonical(right)) == json_equal(left, right)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(st.text(), st.text() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)))
def test_order_spacing_and_escapes_do_not_count(document):
    plain, ornate = json.dumps(document, ensure_ascii=False), json.dumps(document, indent=3, sort_keys=True)

    assert canonical(parse_json(plain.encode())) == canonical(parse_json(ornate.encode()))


def test_long_numbers_are_not_rounded():
    assert canonical(Decimal("0." + "1" * 60)) != canonical(Decimal("0." + "1" * 59 + "2"))
    assert canonical(10**40) == canonical(Decimal("1e40")) != canonical(10**40 + 1)


def test_the_encoding_that_stored_receipts_depend_on_has_not_changed():
    value = {"b": [None, True, False, Decimal("-10.50"), 0], "a": "é", "c": b"\0"}

    assert canonical(value) == b"o3:s1:as2:\xc3\xa9s1:ba5:ztfn-105e1;n0;s1:cb1:\0"
