import pytest

from tests.fakes.provider import FakeProvider


@pytest.fixture
def fake():
    with FakeProvider() as provider:
        yield provider
